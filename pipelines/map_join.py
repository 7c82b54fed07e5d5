"""Each client's most frequent topic, from a log and a table that fits in memory."""

from collections.abc import Iterator

from tasks.cache import CacheFile, sanitize_file_name
from tasks.mapreduce import MapReduceTask
from tasks.runtime.parameters import Source


class MapJoin(MapReduceTask):
    """Finds each client's most frequent topic. Rows of `client topic`."""

    job = "tasks.jobs.map_join:MapJoinJob"
    topics: str = Source(description="A file with two columns: URL and topic.")

    def cache(self) -> list[CacheFile]:
        return [CacheFile(self.topics, sanitize_file_name(self.topics), option="--topics")]

    def job_args(self) -> list[str]:
        return [f"--topics={self.cache()[0].name}", f"--topics-encoding={self.encoding}"]

    def get_summary_notes(self) -> Iterator[str]:
        yield from super().get_summary_notes()
        if result := self.get_run_record():
            matched, unmatched = (
                result.counters.get(f"{n}_records", 0) for n in ("matched", "unmatched")
            )
            yield f"{self.title}: {matched:,} records matched a topic, {unmatched:,} unmatched."
