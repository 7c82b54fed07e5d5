"""The base class of frame jobs."""

from collections.abc import Iterator
from typing import Any, override

from mrjob.protocol import RawValueProtocol
from mrjob.step import MRStep

from tasks.jobs.frame.base import FramePhases
from tasks.jobs.frame.streaming import BatchProtocol, Pairs, run_mapper, run_reducer


class FrameJob(FramePhases):
    """An `MRJob` whose phases take and return Polars frames.

    A subclass sets `reads`, `writes` and `key`, and implements any of `map`, `combine` and `reduce`
    (see `FramePhases`). Without `reduce` it is map-only. Phases run on several threads at once, so
    only `setup` may change the job's attributes. The methods below connect the phases to mrjob.
    """

    INTERNAL_PROTOCOL = BatchProtocol
    OUTPUT_PROTOCOL = RawValueProtocol

    @override
    def configure_args(self) -> None:
        super().configure_args()
        self.add_passthru_arg("--frame-plan", help="Set by Nightmill: the settings of all tasks.")

    @override
    def steps(self) -> list[MRStep]:
        # The step only tells the runner which phases exist.
        return [MRStep(mapper=self.map, **({"reducer": self.reduce} if self.reduces else {}))]

    @override
    def map_pairs(self, pairs: Pairs, step_num: int = 0) -> Iterator[tuple[Any, Any]]:
        return run_mapper(self, pairs)

    @override
    def reduce_pairs(self, pairs: Pairs, step_num: int = 0) -> Iterator[tuple[Any, Any]]:
        return run_reducer(self, pairs)
