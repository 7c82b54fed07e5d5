"""`nightmill plan`: a task's DAG, with the reason for each task that would run."""

import sys
from argparse import Namespace
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import luigi
from luigi.cmdline_parser import CmdlineParser
lazy from rich.text import Text
lazy from rich.tree import Tree

from tasks.core.freshness import TrackedTask, check_freshness, get_title, is_fresh, walk_dag
from tasks.core.planner import Planner
from tasks.core.task import NightmillTask
from tasks.errors import NightmillError
from tasks.runtime.context import RunContext, use_run_context
from tasks.runtime.listener import ScheduledTask
from tasks.runtime.messages import sanitize_message
from tasks.runtime.terminal import format_table, render_text, shorten_path

MAX_TREE_DEPTH = 12  # A deeper task continues as a tree of its own.
COLOURS = {"fresh": "#d8f0d8", "run": "#fdeec8", "fail": "#f8d0d0"}


@dataclass(frozen=True)
class PlanNode:
    """What `luigi` would do with one task."""

    title: str
    action: Literal["fresh", "run", "fail"]
    output_location: str
    reason: str
    requirement_ids: list[str]


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "plan",
        help="print a task's DAG, what would run, and why",
        usage="nightmill plan TASK [the task's options] [--module MODULE] [--mermaid]",
        allow_abbrev=False,
    )
    parser.add_argument("--mermaid", action="store_true", help="draw it as a Mermaid flowchart")


def run(options: Namespace) -> int:
    """Print the plan. Return 1 if the run would fail, and otherwise 0."""
    arguments = ["--module", "pipelines", *options.task_arguments]
    with (
        CmdlineParser.global_instance(arguments) as parser,
        use_run_context(RunContext()) as context,
    ):
        root = parser.get_task_obj()
        nodes = _create_nodes(root)
    print("\n".join(_format_flowchart(nodes)) if options.mermaid else _format_tree(root, nodes))
    for dest, source in context.expired_inputs.items():
        note = f"{shorten_path(dest)} is kept as it is: {shorten_path(source)} has expired."
        print(sanitize_message(note), file=sys.stderr if options.mermaid else sys.stdout)
    return int(any(node.action == "fail" for node in nodes.values()))


def _create_nodes(root: luigi.Task) -> dict[str, PlanNode]:
    """Return the node of each task by its id, each after its requirements."""
    planner = Planner()
    requirements: dict[luigi.Task, list[luigi.Task]] = {}

    def expand(task: luigi.Task) -> list[luigi.Task]:
        if task not in planner.tasks:
            planner.add(task)
        scheduled = planner.tasks[task]
        is_pending = scheduled.state == "pending" and isinstance(task, NightmillTask)
        known = planner.requirements[task]
        requirements[task] = _get_planned_requirements(task, known) if is_pending else known
        return requirements[task]

    tasks = list(walk_dag([root], expand))
    warnings = dict(planner.find_skipped_tasks(planner.tasks.values()))
    nodes = {}
    for task in tasks:
        scheduled = planner.tasks[task]
        notes = scheduled.reason, warnings.get(task), _get_plan_note(scheduled)
        nodes[task.task_id] = PlanNode(
            get_title(task),
            _get_action(scheduled),
            shorten_path(scheduled.output_location),
            sanitize_message("; ".join(filter(None, notes))),
            [requirement.task_id for requirement in requirements[task]],
        )
    return nodes


def _get_planned_requirements(task: NightmillTask, known: list[luigi.Task]) -> list[luigi.Task]:
    try:
        return task.get_planned_requirements()
    except NightmillError, OSError:
        return known


def _get_plan_note(scheduled: ScheduledTask) -> str | None:
    task = scheduled.task
    if isinstance(task, NightmillTask) and scheduled.state == "pending":
        with suppress(NightmillError, OSError):
            if all(map(is_fresh, task.get_requirements())):
                return task.get_plan_note()
    return None


def _get_action(scheduled: ScheduledTask) -> Literal["fresh", "run", "fail"]:
    if scheduled.state != "pending":
        return "fresh" if scheduled.state == "fresh" else "fail"
    try:
        if isinstance(scheduled.task, TrackedTask):
            check_freshness(scheduled.task)
    except NightmillError, OSError:
        return "fail"
    return "run"


def _format_tree(root: luigi.Task, nodes: dict[str, PlanNode]) -> str:
    """Return a table whose first column is a tree. A task's requirements are shown once."""
    rows = [("task", "plan", "output", "why")]
    expanded: set[str] = set()
    roots = deque([root.task_id])

    def add_requirements(tree: Tree, task_id: str, depth: int) -> Iterator[PlanNode]:
        yield nodes[task_id]
        if depth == MAX_TREE_DEPTH:
            roots.append(task_id)
        elif task_id not in expanded:
            expanded.add(task_id)
            for child_id in nodes[task_id].requirement_ids:
                branch = tree.add(Text(sanitize_message(nodes[child_id].title.replace("\n", " "))))
                yield from add_requirements(branch, child_id, depth + 1)

    while roots:
        task_id = roots.popleft()
        if not expanded or (task_id not in expanded and nodes[task_id].requirement_ids):
            tree = Tree(Text(sanitize_message(nodes[task_id].title.replace("\n", " "))))
            shown = list(add_requirements(tree, task_id, 0))
            rows += [
                (line, node.action, node.output_location, node.reason)
                for line, node in zip(render_text(tree).split("\n"), shown, strict=True)
            ]
    return format_table(rows)


def _format_flowchart(nodes: dict[str, PlanNode]) -> Iterator[str]:
    names = {task_id: f"t{index}" for index, task_id in enumerate(nodes)}
    yield "flowchart LR"
    for task_id, node in nodes.items():
        label = f"{_escape_mermaid(node.title)}<br>{_escape_mermaid(node.reason or node.action)}"
        yield f'    {names[task_id]}["{label}"]:::{node.action}'
        for requirement_id in node.requirement_ids:
            yield f"    {names[requirement_id]} --> {names[task_id]}"
    for action, colour in COLOURS.items():
        yield f"    classDef {action} fill:{colour},color:#222"


def _escape_mermaid(text: str) -> str:
    """
    >>> _escape_mermaid('a "b".log')
    'a #34;b#34;.log'
    """
    return "".join(c if c.isalnum() or c in " .,-/" else f"#{ord(c)};" for c in text)
