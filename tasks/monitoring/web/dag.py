"""The layout of a run's DAG, in CSS pixels, with requirements to the left of their dependents."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from tasks.monitoring.model import TaskEntry

NODE_WIDTH, NODE_HEIGHT = 196, 44
COLUMN_WIDTH, ROW_HEIGHT = 240, 52
MAX_UNGROUPED_TASKS = 24


@dataclass(eq=False)
class DagNode:
    """One task, or in a large DAG all tasks of one family and status."""

    tasks: list[TaskEntry] = field(default_factory=list)
    dependents: dict[DagNode, None] = field(default_factory=dict)  # An ordered set.
    x: float = 0
    y: float = 0


@dataclass(frozen=True)
class DagLayout:
    nodes: list[DagNode]
    edges: list[str]  # SVG path data.
    width: float
    height: float


def lay_out_dag(tasks: Sequence[TaskEntry]) -> DagLayout:
    """Position `tasks` in columns by their distance from a root."""
    depths = _get_depths(tasks)
    groups: defaultdict[Hashable, DagNode] = defaultdict(DagNode)
    node_by_index = {}
    for task in tasks:
        key = (task.family, task.status) if len(tasks) > MAX_UNGROUPED_TASKS else task.index
        groups[key].tasks.append(task)
        node_by_index[task.index] = groups[key]
    for task in tasks:
        for index in node_by_index.keys() & task.requirements:
            node_by_index[index].dependents[node_by_index[task.index]] = None

    columns: defaultdict[int, list[DagNode]] = defaultdict(list)
    for node in groups.values():
        columns[max(depths[task.index] for task in node.tasks)].append(node)
    positioned: set[DagNode] = set()
    edges = []
    for column_index, depth in enumerate(sorted(columns)):
        # Grouping can create cycles: only edges to the right are kept.
        dependents = {n: [d for d in n.dependents if d in positioned] for n in columns[depth]}
        preferred_y = {n: fmean([d.y for d in dependents[n]] or [0]) for n in dependents}
        next_y = 0.0
        for node in sorted(preferred_y, key=preferred_y.__getitem__):
            node.x = (len(columns) - 1 - column_index) * COLUMN_WIDTH
            node.y = max(next_y, round(preferred_y[node] / ROW_HEIGHT) * ROW_HEIGHT)
            next_y = node.y + ROW_HEIGHT
            edges += [_get_edge_path(node, dependent) for dependent in dependents[node]]
        positioned.update(columns[depth])
    nodes = list(groups.values())
    width = max((node.x for node in nodes), default=0) + NODE_WIDTH
    return DagLayout(nodes, edges, width, max((node.y for node in nodes), default=0) + NODE_HEIGHT)


def _get_depths(tasks: Sequence[TaskEntry]) -> dict[int, int]:
    """Return each task's longest distance from a root. A cycle does not add to it."""
    requirements = {task.index: task.requirements for task in tasks}
    dependent_counts = dict.fromkeys(requirements, 0)
    for task in tasks:
        for index in requirements.keys() & task.requirements:
            dependent_counts[index] += 1
    depths = dict.fromkeys(requirements, 0)
    ready = [index for index, count in dependent_counts.items() if not count]
    for current in ready:
        for index in requirements.keys() & requirements[current]:
            depths[index] = max(depths[index], depths[current] + 1)
            dependent_counts[index] -= 1
            if not dependent_counts[index]:
                ready.append(index)
    return depths


def _get_edge_path(source: DagNode, target: DagNode) -> str:
    start_x, start_y = source.x + NODE_WIDTH, source.y + NODE_HEIGHT / 2
    end_y = target.y + NODE_HEIGHT / 2
    gap = COLUMN_WIDTH - NODE_WIDTH
    middle = target.x - gap / 2
    return (
        f"M{start_x:g} {start_y:g}H{target.x - gap:g}"
        f"C{middle:g} {start_y:g} {middle:g} {end_y:g} {target.x:g} {end_y:g}"
    )
