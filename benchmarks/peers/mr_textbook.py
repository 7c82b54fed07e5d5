"""Word count in the style of mrjob's tutorial. `--combine` enables the combiner."""

from collections.abc import Iterable, Iterator

from mrjob.job import MRJob
from mrjob.step import MRStep


class WordCount(MRJob):
    def configure_args(self) -> None:
        super().configure_args()
        self.add_passthru_arg("--combine", action="store_true")

    def steps(self) -> list[MRStep]:
        combiner = self.reducer if self.options.combine else None
        return [MRStep(mapper=self.mapper, combiner=combiner, reducer=self.reducer)]

    def mapper(self, _: None, line: str) -> Iterator[tuple[str, int]]:
        for word in line.split():
            yield word, 1

    def reducer(self, word: str, counts: Iterable[int]) -> Iterator[tuple[str, int]]:
        yield word, sum(counts)


if __name__ == "__main__":
    WordCount.run()
