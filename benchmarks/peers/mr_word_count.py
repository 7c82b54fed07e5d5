"""Word count optimized for unmodified mrjob, with in-mapper combining and byte protocols."""

from collections import Counter
from collections.abc import Iterable, Iterator

from mrjob.job import MRJob
from mrjob.protocol import BytesProtocol, BytesValueProtocol


class WordCount(MRJob):
    INPUT_PROTOCOL = BytesValueProtocol
    INTERNAL_PROTOCOL = OUTPUT_PROTOCOL = BytesProtocol

    def mapper_init(self) -> None:
        self.counts: Counter[bytes] = Counter()

    def mapper(self, _: None, line: bytes) -> None:
        self.counts.update(line.split())

    def mapper_final(self) -> Iterator[tuple[bytes, bytes]]:
        for word, count in self.counts.items():
            yield word, b"%d" % count

    def reducer(self, word: bytes, counts: Iterable[bytes]) -> Iterator[tuple[bytes, bytes]]:
        yield word.replace(b"\\", b"\\\\"), b"%d" % sum(map(int, counts))


if __name__ == "__main__":
    WordCount.run()
