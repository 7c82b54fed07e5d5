"""Writes the files of one report."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from tasks.jobs.nightly.aggregate import TOTAL_NAMES, AggregateTable
from tasks.nightly.catalog import Catalog
from tasks.nightly.history import History
from tasks.nightly.layout import AGGREGATE, INDEX, Period
from tasks.nightly.options import TIE
from tasks.nightly.rejects import count_rejects
from tasks.nightly.report.charts import TimeAxis, create_histogram
from tasks.nightly.report.figures import Figures, get_figures
from tasks.nightly.report.pages import render_template
from tasks.nightly.report.tables import (
    TOP_ROW_COUNT,
    TableWriter,
    read_reject_samples,
)
from tasks.runtime.run_record import RunRecord
from tasks.targets.directory import OutputDirectory
from tasks.targets.manifest import read_manifest

MAX_SERIES_COUNT = 8  # The style sheet has this many colours.


@dataclass(frozen=True)
class ReportInputs:
    """Everything that a report shows."""

    period: Period
    catalog: Catalog
    servers: Sequence[str]  # Those to show even without records.
    width: int
    client_outputs: Mapping[str, OutputDirectory]  # By step directory name.
    baselines: Mapping[str, Period | None]  # By label. None if there is nothing to compare with.
    warnings: Sequence[str]
    stages: Sequence[Mapping[str, Sequence[RunRecord]]]  # The runs of each job, by its name.


def write_report(inputs: ReportInputs, directory: Path, scratch: Path) -> dict[str, int]:
    """Write the report's files into `directory`, and return its totals."""
    period, catalog = inputs.period, inputs.catalog
    zone, history_path = ZoneInfo(catalog.timezone), History(period.root).path
    aggregate = OutputDirectory(period.get_step_path(AGGREGATE))
    tables = TableWriter(aggregate, inputs.client_outputs, zone, directory, scratch)

    top_urls, url_count = tables.write_urls()
    top_referrers, referrer_count = tables.write_referrers()
    error_urls = tables.write_errors()
    hours, statuses, clients = tables.write_hours(), tables.write_statuses(), tables.write_clients()
    servers = tables.write_servers(inputs.servers, hours, clients)
    topics = tables.write_topics(clients) if "topics" in inputs.client_outputs else None
    histogram = tables.write_histogram()
    reject_paths = [history_path / name for name in period.list_reject_files(catalog)]
    tables.write_rejects(reject_paths)

    totals = _read_totals(period) | {
        "urls": url_count,
        "rejected": count_rejects(reject_paths),
        "days": period.day_count,
    }
    server_hits = dict(servers.select("server", "hits").iter_rows())
    status_hits = dict(statuses.drop_nulls().select("status", "hits").iter_rows())
    summary = {
        "first": period.first_day,
        "last": period.last_day,
        "timezone": catalog.timezone,
        **totals,
        "servers": server_hits,
        "statuses": status_hits,
        "warnings": inputs.warnings,
    }
    (directory / "summary.json").write_text(json.dumps(summary, indent=1) + "\n")

    axis, series = TimeAxis(period, zone), _group_servers(server_hits)
    error_hours = tables.sum_hours(AggregateTable.ERROR_QUARTER).drop("bytes").rows()
    unsized_hits = tables.read_table(AggregateTable.UNSIZED).select("key", "hits").iter_rows()
    damaged = History(period.root).get_damaged_files()
    undated = set(period.list_undated_files(catalog)) - {
        *damaged,
        *period.list_reject_files(catalog),
    }
    days = period.select_days(catalog.records)
    page = render_template(
        "report.html",
        period=period,
        summary=summary,
        figures=get_figures(totals),
        baselines={k: p and _read_baseline(p, catalog) for k, p in inputs.baselines.items()},
        days=days,
        traffic=axis.create_chart(hours.drop("bytes").iter_rows(), series),
        error_charts={n: axis.create_chart(error_hours, {f"{n}xx": [n]}) for n in "54"},
        errors=[
            (status, status_hits[status], error_urls[status])
            for status in sorted(
                error_urls, key=lambda code: (code < 500, -status_hits[code], code)
            )
        ],
        servers=servers.sort(-pl.col("hits"), "server").to_dicts(),
        server_colours={s: index for index, names in enumerate(series.values()) for s in names},
        unsized_servers=sorted(s for s, hits in unsized_hits if hits == server_hits[s]),
        tie_count=(clients["server"] == TIE).sum(),
        statuses=statuses.to_dicts(),
        urls=top_urls.to_dicts(),
        referrers=top_referrers.to_dicts(),
        referrer_count=referrer_count,
        lacks_referrers=not days.keys().isdisjoint(catalog.days_without_referrers),
        clients=clients.head(TOP_ROW_COUNT).to_dicts(),
        topics=None if topics is None else topics.head(TOP_ROW_COUNT).to_dicts(),
        topic_hits=0 if topics is None else topics["hits"].sum(),
        histogram=create_histogram(histogram.iter_rows(), inputs.width),
        rejects=read_reject_samples(reject_paths),
        undated_rejects=read_reject_samples(history_path / name for name in sorted(undated)),
        stages=[[_summarize_runs(*job) for job in stage.items()] for stage in inputs.stages],
    )
    (directory / INDEX).write_text(page, encoding="utf-8")
    return totals | {"warnings": len(inputs.warnings)}


def _read_totals(period: Period) -> dict[str, int]:
    manifest = read_manifest(period.get_step_path(AGGREGATE))
    counters = manifest.counters if manifest else {}
    return {name: counters.get(f"total_{name}", 0) for name in TOTAL_NAMES}


def _read_baseline(period: Period, catalog: Catalog) -> Figures:
    """Return the figures of `period`, from the aggregates of its days."""
    totals: Counter[str] = Counter()
    for day in period.select_days(catalog.records):
        totals.update(_read_totals(Period(period.root, day)))
    if period.window_days:  # Distinct clients do not add up, and undated lines have no window.
        del totals["clients"]
    else:
        history_path = History(period.root).path
        totals["rejected"] = count_rejects(
            map(history_path.joinpath, period.list_reject_files(catalog))
        )
    return get_figures(totals)


def _group_servers(server_hits: Mapping[str, int]) -> dict[str, list[str]]:
    """Return the traffic chart's series: the busiest servers by name, and then all the others."""
    active = sorted(filter(server_hits.get, server_hits), key=lambda name: -server_hits[name])
    if len(active) <= MAX_SERIES_COUNT:
        return {name: [name] for name in sorted(active)}
    busiest, others = active[: MAX_SERIES_COUNT - 1], active[MAX_SERIES_COUNT - 1 :]
    return {name: [name] for name in sorted(busiest)} | {f"{len(others)} other servers": others}


def _summarize_runs(name: str, records: Sequence[RunRecord]) -> dict[str, Any]:
    counters: Counter[str] = Counter()
    for record in records:
        counters.update(record.counters)
    seconds = sum(record.seconds for record in records)
    return {"name": name, "run_count": len(records), "seconds": seconds, "counters": counters}
