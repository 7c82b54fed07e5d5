"""In which of two logs each client has more records. Three jobs."""

from tasks.join import TagTask
from tasks.mapreduce import MapReduceTask
from tasks.runtime.parameters import Source


class TagClients(TagTask):
    """Counts each client's records in one log. Rows of `client side records`."""

    job = "tasks.jobs.tag_clients:TagClientsJob"

    @property
    def source_option(self) -> str:
        return f"--{self.side}"


class ReduceJoin(MapReduceTask):
    """Finds the log in which each client has more records. Rows of `client first|second|tie`."""

    job = "tasks.jobs.preferred_side:PreferredSide"
    source = None
    first: str = Source(description="The first log: a file, a directory, a glob or a URL.")
    second: str = Source(description="The second log.")

    def requires(self) -> list[TagClients]:
        return [
            self.step(TagClients, "tag-first", side="first", source=self.first),
            self.step(TagClients, "tag-second", side="second", source=self.second),
        ]
