"""The log lines of one address or network."""

from typing import Any

from tasks.formats.addresses import parse_network
from tasks.mapreduce import MapReduceTask
from tasks.runtime.parameters import ValidatedParameter


class NetworkParameter(ValidatedParameter):
    expected = "an address or a CIDR block, such as 192.0.2.7 or 2001:db8::/32"

    def convert(self, value: Any) -> str:
        return str(parse_network(str(value)))


class FilterLog(MapReduceTask):
    """Selects the log lines of one address or network, and writes them unchanged."""

    job = "tasks.jobs.filter_log:FilterLogJob"
    ip: str = NetworkParameter(description="The client to keep: an address or a CIDR block.")

    def job_args(self) -> list[str]:
        return [f"--ip={self.ip}"]
