"""`NightmillTask`, the base class of all of Nightmill's own Luigi tasks."""

import html
from collections.abc import Iterator, Mapping
from functools import cache
from typing import override

import luigi
from luigi.task import flatten

from tasks.core.freshness import DATE_PARAMETER_TYPES, TrackedTask
from tasks.errors import NightmillError
from tasks.runtime import messages
from tasks.runtime.context import get_run_context, use_run_context
from tasks.runtime.progress import report_attempt
from tasks.runtime.terminal import shorten_path
from tasks.targets.sources import SourceFile


class NightmillTask(TrackedTask, luigi.Task):
    """A task that says why it must run, and reports user errors without a traceback.

    A subclass implements `execute`, `get_stale_reason`, `get_run_record` and `output_location`, in
    place of `run` and `complete`.
    """

    @property
    def output_location(self) -> str:
        """Where the output is, for messages."""
        raise NotImplementedError

    def execute(self) -> None:
        """Build the output."""
        raise NotImplementedError

    def wait_for(self) -> object:
        """Return tasks that must be complete first, but whose outputs this task does not read."""
        return ()

    def validate_destination(self) -> None:
        """Raise `NightmillError` if the task must not write to its destination."""

    def clean_up_workspace(self) -> None:
        """Remove the leftover files of a killed run. A worker calls it if the task is fresh."""

    def get_planned_requirements(self) -> list[luigi.Task]:
        """Return the requirements, and the dynamic ones that are known before the task runs."""
        return self.get_requirements()

    def get_plan_note(self) -> str | None:
        """Return what `nightmill plan` adds to the reason why this task would run."""
        return None

    def get_summary_notes(self) -> Iterator[str]:
        """Yield the lines that the run's summary prints for this task, below its table."""
        record = self.get_run_record()
        if record and (count := record.counters.get("rejected_records")):
            lines = "line" if count == 1 else "lines"
            yield f"{self.title} rejected {count:,} unreadable {lines}: {self.get_rejects_hint()}"

    def get_rejects_hint(self) -> str:
        """Return where the user finds the rejected lines."""
        return f"see {shorten_path(self.output_location)}/_rejected.tsv"

    def list_source_files(self, source: str, option: str = "--source") -> list[SourceFile]:
        """Return the files of `source` as this run first listed them. Errors name `option`."""
        return get_run_context().list_source_files(source, option)

    def report_counters(self, counters: Mapping[str, int]) -> None:
        """Show `counters` as the task's status message in luigid."""
        if self.set_status_message:
            text = "\n".join(f"{name}: {value:,}" for name, value in counters.items())
            self.set_status_message(html.escape(text))  # luigid shows it as HTML.

    @classmethod
    @cache  # Luigi searches the class on each call, and calls this several times for each task.
    @override
    def get_params(cls) -> list[tuple[str, luigi.Parameter]]:
        """Return the parameters with dates first, which is where Luigi's ranges pass the date."""
        return sorted(
            super().get_params(), key=lambda item: not isinstance(item[1], DATE_PARAMETER_TYPES)
        )

    @override
    def get_requirements(self) -> list[luigi.Task]:
        return [*super().get_requirements(), *flatten(self.wait_for())]

    @override
    def deps(self) -> list[luigi.Task]:
        self.validate_destination()  # Now, so that no earlier job runs in vain.
        return self.get_requirements()

    @override
    def run(self) -> None:
        with use_run_context() as run_context, report_attempt(self):
            try:
                self.execute()
            except OSError as error:
                message = messages.describe_os_error(error, self.output_location)
                raise NightmillError(message) from error
            finally:
                run_context.discard_stale_results()

    @override
    def on_failure(self, exception: BaseException) -> str:
        return messages.format_error(exception)
