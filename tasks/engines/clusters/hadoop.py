"""mrjob's `hadoop` runner: Hadoop Streaming, jar steps, and Spark steps on YARN.

Where Streaming's defaults would change a job's rows, they are overridden here.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, override

from mrjob.hadoop import HadoopJobRunner
from mrjob.logs.step import _interpret_hadoop_jar_command_stderr

from tasks.engines.clusters.base import ClusterRunner
from tasks.engines.interface import CacheEntry, JobRequest
from tasks.engines.runners.base import REDUCER_SETTINGS
from tasks.errors import NightmillError

FRAMEWORK_COUNTERS = {
    "Map input records": "map_input_records",
    "Map output records": "map_output_records",
    "Map output bytes": "map_output_bytes",
    "Combine input records": "combine_input_records",
    "Combine output records": "combine_output_records",
    "Reduce input records": "shuffle_records",
    "Map output materialized bytes": "shuffle_bytes",
    "Reduce output records": "reduce_output_records",
    "CPU time spent (ms)": "hadoop.cpu_milliseconds",
}
TASK_COUNTERS = [
    f"{state} {kind} tasks" for state in ("Launched", "Failed") for kind in ("map", "reduce")
]
BUILT_IN_GROUPS = ("File System Counters", "File Input Format", "File Output Format", "Shuffle Err")

# Streaming splits each line of output into a key and a value, and joins them with a tab even if
# there was none. So each line is job_args an empty key, and the two are joined with nothing.
WHOLE_LINES = "nightmill_whole_lines.sh"
_WHOLE_LINES_SCRIPT = """\
exec 4>&1
exit "$({ { "$@" 3>&-; echo $? >&3; } | LC_ALL=C paste /dev/null - >&4 || echo 1 >&3; } 3>&1)"
"""
SEPARATOR = "mapreduce.output.textoutputformat.separator"
EMPTY_VALUE = "${env.NIGHTMILL_UNSET:-}"  # Hadoop ignores a setting that is simply empty.


class HadoopRunner(ClusterRunner, HadoopJobRunner):
    def __init__(self, request: JobRequest) -> None:
        super().__init__(request)
        (script := request.scratch / WHOLE_LINES).write_text(_WHOLE_LINES_SCRIPT)
        self.add_cache_entry(CacheEntry(script, WHOLE_LINES))

    @override
    def run_step(self, step: int) -> None:
        self.submit(self._args_for_step(step), self._env_for_step(step), step)
        groups = _interpret_hadoop_jar_command_stderr(self.client.lines).get("counters", {})
        groups = {name.strip(): amounts for name, amounts in groups.items()}
        framework, tasks = groups.pop("Map-Reduce Framework", {}), groups.pop("Job Counters", {})
        self.standard_counters.update(
            {FRAMEWORK_COUNTERS[n]: framework[n] for n in FRAMEWORK_COUNTERS if n in framework}
        )
        self.job_counters.append(
            {name: group for name, group in groups.items() if not name.startswith(BUILT_IN_GROUPS)}
            | {
                "hadoop": {
                    n.lower().replace(" ", "_"): tasks.get(n, 0) for n in TASK_COUNTERS if tasks
                }
            }
        )

    @override
    def get_hadoop_bin(self) -> list[str]:
        return self.settings.find_hadoop()

    @override
    def get_hadoop_version(self) -> str:
        """mrjob only needs to know that this is not Hadoop 1, which is not worth a JVM."""
        return "3"

    @override
    def get_hadoop_streaming_jar(self) -> str:
        if jar := self._opts["hadoop_streaming_jar"] or next(self._list_streaming_jars(), None):
            return str(jar)
        raise NightmillError(
            "Hadoop Streaming's jar is not under HADOOP_HOME. Install Hadoop's tools, or set "
            "hadoop_streaming_jar."
        )

    def _list_streaming_jars(self) -> Iterator[Path]:
        for directory in self._hadoop_streaming_jar_dirs():
            jars = Path(directory).rglob("hadoop*streaming*.jar")
            usable = (jar for jar in jars if not jar.stem.endswith(("sources", "tests")))
            yield from sorted(usable, key=lambda jar: (len(jar.parts), len(jar.name)))

    @override
    def _hadoop_generic_args_for_step(self, step_num: int) -> list[str]:
        """Of two values for one setting, Hadoop takes the later."""
        step = self._get_step(step_num)
        defaults: dict[str, Any] = {"mapreduce.job.maps": self.request.mappers or 1}
        fixed: dict[str, Any] = {}
        if step["type"] == "streaming":
            defaults["mapreduce.job.name"] = f"{self.request.job.name} (step {step_num + 1})"
            defaults["textinputformat.record.delimiter"] = "\n"  # Not a lone CR as well.
            count = (self.get_reducer_count(step_num) or 1) if "reducer" in step else 0
            fixed |= dict.fromkeys(REDUCER_SETTINGS, count)
        elif self.request.reducers:
            defaults["mapreduce.job.reduces"] = self.request.reducers
        if step_num == self._num_steps() - 1:
            fixed["mapreduce.output.fileoutputformat.compress"] = "false"
        if phase := self._get_line_output_phase(step_num):
            fixed |= {SEPARATOR: EMPTY_VALUE, f"stream.num.{phase}.output.key.fields": 1}
        job_args = super()._hadoop_generic_args_for_step(step_num)
        return [*_format_definitions(defaults), *job_args, *_format_definitions(fixed)]

    def _get_line_output_phase(self, step_num: int) -> str | None:
        """Return the phase whose lines are the output, or None if Hadoop is to reformat them."""
        step, jobconf = self._get_step(step_num), self._jobconf_for_step(step_num)
        phase = "reduce" if "reducer" in step else "map"
        is_formatted = self._hadoop_output_format and step_num == self._num_steps() - 1
        format_settings = (SEPARATOR, f"stream.{phase}.output")
        is_reformatted = is_formatted or any(name.startswith(format_settings) for name in jobconf)
        return phase if step["type"] == "streaming" and not is_reformatted else None

    @override
    def _hadoop_streaming_commands(self, step_num: int) -> tuple[str, str | None, str | None]:
        mapper, combiner, reducer = super()._hadoop_streaming_commands(step_num)
        match self._get_line_output_phase(step_num):
            case "map":
                mapper = f"/bin/sh {WHOLE_LINES} {mapper}"
            case "reduce":
                reducer = f"/bin/sh {WHOLE_LINES} {reducer}"
        return mapper, combiner, reducer


def _format_definitions(settings: dict[str, Any]) -> list[str]:
    return [part for name, value in settings.items() for part in ("-D", f"{name}={value}")]
