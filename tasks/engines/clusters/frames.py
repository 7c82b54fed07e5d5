"""A frame job on a cluster, whose tasks open their input and write their parts themselves.

Both must be reachable from the nodes. Only the parts that the tasks' reports name are moved to the
output, so those of failed and speculative attempts are removed with the temporary directory.
"""

import posixpath
from collections.abc import Callable
from dataclasses import replace

from tasks.engines.clusters.settings import ClusterSettings
from tasks.engines.clusters.staging import StagedInputs
from tasks.engines.clusters.temp import create_temp_directory
from tasks.engines.interface import JobRequest
from tasks.jobs.frame.parts import TaskReport
from tasks.jobs.map_output import MapOutput


def run_with_staging(
    engine: str, request: JobRequest, run: Callable[[JobRequest], list[TaskReport]]
) -> list[TaskReport]:
    """Call `run` with paths that the nodes can open, and return its reports with the originals."""

    def get_final_path(part: str) -> str:
        return f"{request.output}/{posixpath.basename(part)}"

    with create_temp_directory(ClusterSettings(engine, request), request.output) as temp:
        staged = StagedInputs(temp, request.inputs)
        with staged.restore_paths_in_errors():
            reports = run(
                replace(request, inputs=staged.inputs, output=temp.make_subdirectory("parts"))
            )
        paths = [path for report in reports for path in report.list_files()]
        temp.move_files((path, get_final_path(path)) for path in paths)
    for report in reports:
        report.update_paths(get_final_path)
        owners: list[TaskReport | MapOutput] = [report, *report.map_outputs]
        for stats in (stats for owner in owners for stats in owner.line_stats):
            stats.path = staged.original_paths[stats.path]
    return reports
