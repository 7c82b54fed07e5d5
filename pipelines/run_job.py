"""Any `MRJob`, unchanged, as a task that runs again only when its input or its code changes."""

import json
from typing import Any, Self

from tasks.mapreduce import MapReduceTask
from tasks.runtime.parameters import Location, ValidatedParameter


class JobParameter(Location):
    """Freshness follows the job's code, not where that is kept."""

    expected = "FILE.py or a module, followed by :Class if it holds several jobs"

    def convert(self, value: Any) -> str:
        if not (value and isinstance(value, str)):
            raise ValueError
        return super().convert(value) if value.endswith(".py") or ".py:" in value else value


class JobArguments(tuple[str, ...]):
    """The value of `--job-args`. It is callable, because it overrides `job_args()`."""

    def __call__(self) -> Self:
        return self


class JobArgumentsParameter(ValidatedParameter):
    expected = """a JSON list of strings, such as '["--width", "10"]'"""

    def convert(self, value: Any) -> JobArguments:
        items = json.loads(value) if isinstance(value, str) else value
        if not isinstance(items, list | tuple) or set(map(type, items)) - {str, int, float}:
            raise ValueError
        return JobArguments(map(str, items))

    def serialize(self, value: Any) -> str:
        return json.dumps(value)


class RunJob(MapReduceTask):
    """Runs any `MRJob` unchanged. The rows are as its output protocol writes them."""

    job: str = JobParameter(description="FILE.py, FILE.py:Class, module or module:Class.")
    job_args: JobArguments = JobArgumentsParameter(
        default=(), description="The job's arguments, in JSON."
    )
