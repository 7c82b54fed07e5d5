"""Nightly runs through rotations, missed nights and kills, compared with plain Python."""

import gzip
import random
from datetime import UTC, datetime, timedelta, timezone

from tests.nightly.sites import Hit, Site

FIRST_ROTATION = datetime(2026, 10, 13, 4, 25, tzinfo=UTC)  # Berlin's clocks go back on the 25th.
NIGHT_COUNT = 16
WINDOW_DAYS = 6
MISSED_NIGHTS = {2, 3}
IDLE_NIGHTS = {4, 5}  # Nothing is logged for a whole calendar day.
KILL_PATTERNS = {
    0: "/batches/",
    5: "/history.json",
    6: "/incoming/",
    9: "/tally$",
    10: "/_steps/",
    12: "/windows/[-0-9]+$",
    14: "/index.html",
}
CLIENTS = [*(f"192.0.2.{number}" for number in range(12)), "2001:db8::1"]
URLS = ["/cars", "/cars?page=2", "/bikes", "/news", "/news?page=2", "/about", "/café"]


def draw_hit(rng, server, start, hours):
    time = start + timedelta(seconds=rng.randrange(hours * 3600))
    return Hit(
        time.astimezone(timezone(timedelta(hours=rng.choice([-7, 0, 2])))),
        server,
        rng.choice(CLIENTS[: rng.randint(1, len(CLIENTS))]),
        rng.choice(URLS),
        rng.choice([200, 200, 304, 404, 500]),
        rng.randrange(5000),
        rng.choice(["-", "https://a.example/", "http://A.example:80/x", "http://b.example"]),
    )


def test_every_record_counts_exactly_once(tmp_path):
    rng = random.Random(40)
    site = Site(tmp_path, ("renames", "truncates", "mirror"), "Europe/Berlin")
    partial_hit = None

    for night in range(NIGHT_COUNT):
        start = FIRST_ROTATION + timedelta(night)
        for server in ("renames", "truncates"):
            if partial_hit and server == "renames":
                site.append(partial_hit.format_line()[30:], server)
                site.hits.append(partial_hit)
                partial_hit = None
            hits = [
                draw_hit(rng, server, start, 24) for _ in range(40 * (night not in IDLE_NIGHTS))
            ]
            if night % 5 == 4:
                hits.append(draw_hit(rng, server, start - timedelta(min(night, 3)), 48))
            hits += hits[:1]  # The same line twice is two records.
            site.serve(*hits[:30])
            site.rotate(server, copy=server == "truncates")
            site.serve(*hits[30:])
            if server == "renames" and night < 6:  # Another server with the very same lines.
                site.serve(*(hit._replace(server="mirror") for hit in hits))

        if night % 7 == 2:
            partial_hit = draw_hit(rng, "renames", start + timedelta(1), 1)
            site.append(partial_hit.format_line()[:30], "renames")
        duplicate = site.get_log_path(
            "truncates", ".1.gz"
        )  # A log and its compressed copy, side by side.
        if night % 4 == 1:
            duplicate.write_bytes(gzip.compress(site.get_log_path("truncates", ".1").read_bytes()))

        day = FIRST_ROTATION.date() + timedelta(night)
        if night in KILL_PATTERNS:
            site.kill(KILL_PATTERNS[night], day, window_days=WINDOW_DAYS)
        elif night not in MISSED_NIGHTS:
            site.build(day, window_days=WINDOW_DAYS)
            site.check(day, WINDOW_DAYS)
        duplicate.unlink(missing_ok=True)

    assert len(site.list_reports("days")) == len(site.group_hits_by_day(day))
    assert "2026-10-18" not in site.list_reports("days")
    assert len({hour for hour, *_ in site.read_table("days/2026-10-25", "hours")}) > 20
    assert site.build(day, window_days=WINDOW_DAYS) == []
    assert not list((site.dest / "_history/incoming").iterdir())
