"""A cluster's settings, which are mrjob's options, and the programs that they name.

Later sources win: mrjob.conf, then `[mrjob_hadoop]` or `[mrjob_spark]` in luigi.cfg, then the job
and its arguments. All are read where the job starts, so a Luigi worker process sees the same.
"""

import importlib.util
import json
import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mrjob.conf import combine_opts, load_opts_from_mrjob_confs
from mrjob.options import _RUNNER_OPTS, _combiners
from mrjob.runner import _runner_class

from tasks.engines.configuration import list_conf_paths, read_luigi_options
from tasks.engines.interface import JobRequest
from tasks.errors import NightmillError

INSTALL_HINTS = {
    "hadoop": "Install Hadoop 3's client, and set HADOOP_HOME or add its bin directory to PATH.",
    "spark-submit": "Install Spark, as with pip install 'nightmill[spark]', or set SPARK_HOME.",
    "java": "Install a JDK that your cluster supports, such as Temurin, and set JAVA_HOME.",
}


class ClusterSettings:
    """The combined options of the cluster `engine` for `request`."""

    def __init__(self, engine: str, request: JobRequest) -> None:
        self.engine = engine
        job_options = request.job.create(request.args).options
        names = _runner_class(engine).OPT_NAMES
        luigi_conf = request.scratch / "luigi-mrjob.conf"
        luigi_conf.touch(mode=0o600)
        luigi_conf.write_text(json.dumps({"runners": {engine: _get_luigi_options(engine, names)}}))
        self.conf_paths = [*list_conf_paths(job_options.conf_paths), str(luigi_conf)]
        try:
            files = [found for _, found in load_opts_from_mrjob_confs(engine, self.conf_paths)]
            arguments = {name: getattr(job_options, name, None) for name in names}
            self.options = combine_opts(_combiners(names), *files, arguments)
        except (
            Exception
        ) as error:  # YAML, JSON and mrjob each have error types of their luigi_conf.
            sources = " or ".join([*self.conf_paths[:-1], "luigi.cfg"])
            raise NightmillError(
                f"Cannot use the {engine} settings in {sources}: {error}"
            ) from None

    @property
    def runs_locally(self) -> bool:
        """Whether the tasks run on this machine, and so see its disk."""
        master = self.options.get("spark_master") or "local"
        return self.engine == "spark" and master.partition("[")[0] == "local"

    def find_hadoop(self) -> list[str]:
        homes = (os.environ.get(f"HADOOP_{name}") for name in ("HOME", "PREFIX", "INSTALL"))
        return self._require_program("hadoop", self.options.get("hadoop_bin"), homes)

    def find_spark_submit(self) -> list[str]:
        package = importlib.util.find_spec("pyspark")
        installed = package and package.origin and os.path.dirname(package.origin)
        homes = [os.environ.get("SPARK_HOME")]
        return self._require_program(
            "spark-submit", self.options.get("spark_submit_bin"), homes, installed
        )

    def find_yarn(self) -> str:
        hadoop = self.options.get("hadoop_bin")
        hadoop_home = hadoop and os.path.dirname(os.path.dirname(hadoop[0]))
        return _find_program("yarn", [hadoop_home, os.environ.get("HADOOP_HOME")]) or "yarn"

    def validate_programs(self) -> None:
        """Raise a `NightmillError` if the client or Java is not installed."""
        self.find_hadoop() if self.engine == "hadoop" else self.find_spark_submit()
        # Hadoop's and Spark's own scripts may set JAVA_HOME.
        home = os.environ.get("HADOOP_HOME")
        directories = [os.environ.get("HADOOP_CONF_DIR"), home and f"{home}/etc/hadoop"]
        scripts = [Path(directory, "hadoop-env.sh") for directory in directories if directory]
        has_env_script = self.engine == "hadoop" and any(script.exists() for script in scripts)
        if not has_env_script:
            self._require_program("java", None, [os.environ.get("JAVA_HOME")])

    def _require_program(
        self,
        name: str,
        configured: list[str] | None,
        homes: Iterable[str | None],
        fallback_home: Any = None,
    ) -> list[str]:
        if configured:
            if shutil.which(configured[0]):
                return configured
            option = f"{name.replace('-', '_')}_bin"
            raise NightmillError(
                f"The setting {option} is {configured[0]}, which is not a program."
            )
        if found := _find_program(name, homes) or _find_program(name, [fallback_home]):
            return [found]
        raise NightmillError(f"--engine {self.engine} needs `{name}`. {INSTALL_HINTS[name]}")


def _find_program(name: str, homes: Iterable[str | None]) -> str | None:
    directories = [f"{home}/bin" for home in homes if home]
    return shutil.which(name, path=os.pathsep.join([*directories, *os.get_exec_path()]))


def _get_luigi_options(engine: str, names: set[str]) -> dict[str, Any]:
    options = read_luigi_options(engine)
    if unknown := sorted(options.keys() - names):
        raise NightmillError(
            f"[mrjob_{engine}] in luigi.cfg has no option {unknown[0]}. It takes mrjob's: "
            f"{', '.join(sorted(names & _RUNNER_OPTS.keys()))}."
        )
    return options
