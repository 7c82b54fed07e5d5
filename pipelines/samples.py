"""Synthetic input for every pipeline: a text, two servers' logs, a topics table and a CSV file."""

import csv
import random
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tasks.core.output_task import OutputTask
from tasks.engines.interface import JobResult

FIRST_DAY = datetime(2026, 10, 1, tzinfo=UTC)
DAYS = 7
TOPICS = {
    "/flour/rye": "flour",
    "/flour/spelt": "flour",
    "/recipes/sourdough": "recipes",
    "/recipes/flatbread": "recipes",
    "/tours": "visits",
    "/tours/night": "visits",
}
URLS = ["/", *TOPICS, "/flour/rye?page=2", "/favicon.ico", "/basket"]
NETWORKS = ("192.0.2.", "198.51.100.", "203.0.113.", "2001:db8::")
WORDS = "the mill and wheel of stone grinds grain to flour at night while water turns slowly"


class DemoSamples(OutputTask):
    """The files that `Demo` reads."""

    def build(self, staging: str) -> JobResult:
        write_samples(Path(staging))
        return JobResult({})


def write_samples(directory: Path, days: int = DAYS) -> None:
    """Write the same files every time. With more `days`, each file only grows."""
    with (directory / "text.txt").open("w") as text:
        generator, words = random.Random(0), WORDS.split()
        for _ in range(days * 300):
            print(
                *(_choose_skewed(generator, words) for _ in range(8)),
                f"sack{generator.randrange(500)}",
                file=text,
            )
    for server in ("web1", "web2"):
        generator = random.Random(server)
        with (directory / f"{server}.log").open("w") as log:
            for day in range(days):
                seconds = sorted(int(generator.triangular(0, 86_399, 54_000)) for _ in range(700))
                for second in seconds:
                    print(_format_request(generator, FIRST_DAY + timedelta(day, second)), file=log)
    (directory / "topics.tsv").write_text("".join(f"{u}\t{t}\n" for u, t in TOPICS.items()))
    with (directory / "orders.csv").open("w", newline="") as orders:
        table = csv.writer(orders)
        table.writerow(["order", "email", "note"])
        get_summary_notes = ["", "rye, finely ground", "ring twice\nside door"]
        table.writerows(
            [f"{n:03}", f"{n}@example.org", get_summary_notes[n % 3]] for n in range(days * 20)
        )


def _format_request(generator: random.Random, time: datetime) -> str:
    client = f"{generator.choice(NETWORKS)}{_choose_skewed(generator, range(1, 100))}"
    url = _choose_skewed(generator, URLS)
    status = 404 if url == "/favicon.ico" else generator.choices([200, 304, 500], [90, 9, 1])[0]
    size = int(generator.gauss(len(url) * 900, 200)) if status == 200 else "-"
    timestamp = f"{time:%d}/Oct/{time:%Y:%H:%M:%S} +0000"
    return f'{client} - - [{timestamp}] "GET {url} HTTP/1.1" {status} {size} "-" "Mozilla/5.0"'


def _choose_skewed[T](generator: random.Random, choices: Sequence[T]) -> T:
    return choices[int(len(choices) * generator.random() ** 2.5)]
