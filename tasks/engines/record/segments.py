"""A plain job's map output as segment files: sorted runs, or the parts of a map-only step."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import override

from tasks.engines.record.record_tasks import RecordMapTask, RecordTask, RecordTaskResult
from tasks.engines.record.sorted_runs import IndexEntry, SortedRun
from tasks.formats.files import FileRange
from tasks.jobs.map_output import MAX_SIZE_FRACTION, MapOutput, link_or_copy


@dataclass
class RecordReuseTask(RecordTask):
    """Stands for the map task that wrote `file` in an earlier run."""

    file: FileRange

    @override
    def execute(self) -> None:
        if "reducer" in self.args:
            link_or_copy(self.file.path, str(path := self.directory / "run"))
            index = [IndexEntry(*entry) for entry in json.loads(self.file.label)]
            self.result.runs.append(SortedRun(path, index))
        else:
            link_or_copy(self.file.path, str(self.part))


def keep_map_outputs(
    tasks: Sequence[RecordTask], results: Sequence[RecordTaskResult], directory: str
) -> list[MapOutput]:
    """Put the output of each map task that has a segment name into the job's `directory`."""
    outputs: list[MapOutput] = []
    for task, result in zip(tasks, results, strict=True):
        if not isinstance(task, RecordMapTask) or not task.inputs[0].file_range.segment:
            continue
        counters = {f"{group}.{name}": n for (group, name), n in result.job_counters.items()}
        output = MapOutput(
            task.inputs[0].file_range.segment, None, dict(result.standard_counters) | counters
        )
        files = {run.path: json.dumps(run.index) for run in result.runs}
        if "reducer" not in task.args:
            files = {task.part: ""}
        input_bytes = sum(item.file_range.size for item in task.inputs)
        if "reducer" not in task.args and str(task.part.parent) == directory:
            output.files = {str(task.part): ""}
        elif sum(path.stat().st_size for path in files) <= MAX_SIZE_FRACTION * input_bytes:
            output.files = {}
            for path, metadata in files.items():
                kept_path = f"{directory}/segment-{len(outputs)}-{len(output.files)}"
                link_or_copy(str(path), kept_path)
                output.files[kept_path] = metadata
        outputs.append(output)
    return outputs
