"""One task with options of its own. Changing the year or the lookup file makes it stale."""

import luigi

from tasks.cache import CacheFile
from tasks.mapreduce import MapReduceTask
from tasks.runtime.parameters import Source


class Profiles(MapReduceTask):
    job = "profile_job:Profile"
    regions = Source(description="A CSV file with the columns country and region.")
    year = luigi.IntParameter(description="The year in which ages are taken.")

    def cache(self):
        return [CacheFile(self.regions, "regions", option="--regions")]

    def job_args(self):
        return [f"--year={self.year}"]
