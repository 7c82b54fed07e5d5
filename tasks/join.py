"""The tasks of a reduce join: one `TagTask` per data set, and a `MapReduceTask` that needs them."""

from collections.abc import Sequence
from typing import override

import luigi

from tasks.mapreduce import MapReduceTask


class TagTask(MapReduceTask):
    """Runs a `tasks.jobs.join.Tag` job, which marks each record as coming from `side`."""

    side: str = luigi.Parameter(description="The name of this data set in the join.")

    @property
    @override
    def title(self) -> str:
        return f"{super().title} {self.side}"

    @override
    def job_args(self) -> Sequence[str]:
        return [f"--side={self.side}"]
