"""Each URL's median response size."""

from tasks.mapreduce import MapReduceTask


class MedianSize(MapReduceTask):
    """Finds each URL's median response size. Rows of `url median`."""

    job = "tasks.jobs.median_size:MedianSizeJob"
