"""The reduce join of two tab-separated logs for unmodified mrjob, with in-mapper combining."""

from collections import Counter
from collections.abc import Iterable, Iterator
from ipaddress import IPv6Address

from mrjob.compat import jobconf_from_env
from mrjob.job import MRJob
from mrjob.protocol import BytesProtocol, BytesValueProtocol


class ReduceJoin(MRJob):
    INPUT_PROTOCOL = BytesValueProtocol
    INTERNAL_PROTOCOL = OUTPUT_PROTOCOL = BytesProtocol

    def configure_args(self) -> None:
        super().configure_args()
        self.add_passthru_arg("--first", help="The directory of the first log.")

    def mapper_init(self) -> None:
        self.counts: Counter[bytes] = Counter()

    def mapper(self, _: None, line: bytes) -> None:
        fields = line.split(b"\t")
        if len(fields) == 3 and fields[0].isdigit():
            self.counts[fields[1]] += 1

    def mapper_final(self) -> Iterator[tuple[bytes, bytes]]:
        sign = 1 if self.options.first in jobconf_from_env("mapreduce.map.input.file") else -1
        for client, count in self.counts.items():
            yield normalize_address(client), b"%d" % (sign * count)

    def reducer(
        self, client: bytes, signed_counts: Iterable[bytes]
    ) -> Iterator[tuple[bytes, bytes]]:
        balance = sum(map(int, signed_counts))
        yield client, b"first" if balance > 0 else b"second" if balance < 0 else b"tie"


def normalize_address(client: bytes) -> bytes:
    if b":" not in client:
        return client.lower()
    address = IPv6Address(client.decode())
    return str(address.ipv4_mapped or address).encode()


if __name__ == "__main__":
    ReduceJoin.run()
