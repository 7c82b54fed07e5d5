"""What the pages and tables say, and the pages in a real browser."""

import html
import random
import re

import polars as pl
import pytest

from tasks.nightly.report import sorting
from tests.nightly.sites import Site, make_hit
from tests.support import RunError
from tests.support.browser import open_page

SCRIPT = "<script>alert(1)</script><img/src=x/onerror=alert(2)>"
SERVER = "<b>&amp;<svg onload=alert(3)>"


def read_text(site, report, element_id=None):
    """Return the text of a page, or of one of its tiles or sections, on one line."""
    page = site.read_page(report).partition("<body>")[2]
    if element_id:
        page = re.search(rf'(?s)<(\w+)[^>]* id="{element_id}">(.*?)</\1>', page)[2]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


def test_a_rise_in_errors_is_shown_with_the_url_that_caused_it(site):
    site.serve(*[make_hit(1, status=500)] * 41, *[make_hit(7, status=502)] * 5)
    site.serve(*[make_hit(8, 14, status=500, url="/checkout")] * 79, *[make_hit(8, status=503)] * 3)
    site.serve(make_hit(8, status=404, referrer="HTTPS://user@News.Example:8443/a?b"))
    site.build(8, window_days=4)
    day = "days/2026-10-08"
    assert read_text(site, day, "server_errors-tile") == (
        "5xx responses 82 ▲ 1,540% vs day before (5) ▲ 100% vs week before (41)"
    )
    assert "500 Internal Server Error 79 /checkout 79 503" in read_text(site, day, "errors")
    assert 'title="14:00&#10;5xx: 79"' in site.read_page(day)
    assert site.read_table(day, "errors") == [
        ("404", "/cars", "1"),
        ("500", "/checkout", "79"),
        ("503", "/cars", "3"),
    ]
    assert site.read_table(day, "referrers") == [("news.example", "1")]
    assert (
        read_text(site, "windows/2026-10-08", "hits-tile")
        == "Hits 88 ▲ 115% vs previous window (41)"
    )
    assert "2026-10-08 4 days 88 1 440 B 1 87" in read_text(site, ".", "windows")
    [part] = site.dest.glob("_history/batches/*/2026-10-08.*.parquet")
    assert set(pl.read_parquet(part)["agent"]) == {"curl"}


def test_a_day_does_not_hide_what_is_missing_from_it(site):
    site.append("1790856000\t192.0.2.1\t/cars\n")
    site.append("[error] one\n[error] two\n", "web2")
    site.get_log_path(suffix=".2.gz").write_bytes(b"not gzip")
    with pytest.raises(RunError):
        site.build(1)
    day = "days/2026-10-01"
    text = read_text(site, day)
    assert "access.log.2.gz could not be read" in text
    assert "No records from web2" in text
    assert "web2/access.log, line 2 [error] two" in read_text(site, day, "rejected")
    assert "No line was rejected" not in text
    assert " 0 B" not in text + read_text(site, ".")
    for name in ("bytes", "server_errors"):
        assert read_text(site, day, f"{name}-tile").endswith("Not logged")
    assert "2026-10-01 incomplete" in read_text(site, ".", "days")

    site.get_log_path(suffix=".2.gz").unlink()
    site.build(1)
    assert "could not be read" not in read_text(site, day)


def test_the_index_says_that_the_last_run_failed_or_yesterday_has_no_records(site):
    site.serve(make_hit(1))
    site.build(1)
    assert 'id="gap"' not in site.read_page(".")
    for options, cause in [
        ({"logs": {"web1": site.directory / "absent"}}, "absent matches no file"),
        ({"topics": site.directory / "absent.tsv"}, "absent.tsv matches no file"),
        ({"timezone": "Asia/Tokyo"}, "divides days in UTC"),
    ]:
        with pytest.raises(RunError, match=cause):
            site.build(1, **options)
        assert re.match(f"The last run failed.*{cause}", read_text(site, ".", "failure"))
        site.build(1)
        assert 'id="failure"' not in site.read_page(".")
    site.build(2)
    assert "no report for Friday 2 October 2026" in read_text(site, ".", "gap")


def test_tables_larger_than_memory_are_sorted_through_files(tmp_path, monkeypatch):
    monkeypatch.setattr(sorting, "BUCKET_BYTES", 20_000)
    monkeypatch.setattr(sorting, "BUFFER_BYTES", 40_000)
    rng = random.Random(1)
    urls = [None, *(f"/{rng.random()}" for _ in range(2999))]
    rows = pl.DataFrame({"url": urls, "hits": rng.choices([1, 1, 1, 2, 10], k=3000)})
    order = -pl.col("hits"), pl.col("url")
    frames = list(sorting.sort_rows(lambda: rows.iter_slices(100), order, tmp_path))
    assert pl.concat(frames).equals(rows.sort(order))
    assert max(frame.height for frame in frames) < 1000
    assert list(tmp_path.iterdir()) == []


def test_pages_work_offline_on_a_phone_and_keep_log_text_as_text(tmp_path):
    frontends = [f"frontend-eu-{number}" for number in range(1, 49)]
    site = Site(tmp_path, ("web1", "idle", SERVER, *frontends))
    site.topics = {"/cars": SCRIPT}
    site.write_topics()
    long_url = f"/{SCRIPT[:25]}{'long' * 200}/caf%C3%A9"
    site.serve(make_hit(1), *[make_hit(1, url=long_url, server=SERVER, status=500)] * 2)
    site.append(f"{SCRIPT}\x1b\N{RIGHT-TO-LEFT OVERRIDE}\n")
    site.build(1)
    site.serve(make_hit(4), make_hit(5))
    site.serve(
        *(make_hit(5, server=s, client=f"2001:db8::{n + 1}") for n, s in enumerate(frontends))
    )
    assert "Report 2026-10-01" not in site.build(5)  # Only its links are updated.

    with open_page(viewport={"width": 320, "height": 700}, offline=True) as page:
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        for event in ("dialog", "console", "pageerror"):
            page.on(event, lambda error: errors.append(error))

        def follow_link(name, report):
            page.get_by_role("link", name=name).click()
            page.wait_for_url((site.dest / report / "index.html").as_uri())
            overflowing = (
                "es => es.filter(e => e.scrollWidth > e.clientWidth).map(e => e.outerHTML)"
            )
            assert page.locator("html, section, .scroll, .totals a").evaluate_all(overflowing) == []

        page.goto((site.dest / "index.html").as_uri())
        assert page.is_hidden("#outdated")
        follow_link("Newest day", "days/2026-10-05")
        assert page.inner_text("#navigation").split("\n") == ["← Earlier", "30-day window"]
        follow_link("Earlier", "days/2026-10-04")
        follow_link("Earlier", "days/2026-10-01")
        follow_link("Later", "days/2026-10-04")
        follow_link("All reports", ".")
        follow_link("Newest window", "windows/2026-10-05")
        page.locator("#traffic .bars a").last.click()
        follow_link("30-day window", "windows/2026-10-05")

        assert page.inner_text("#hits-total") == "53"
        for section in ("clients", "topics", "rejected"):
            assert SCRIPT in page.inner_text(f"#{section}")
        for section in ("urls", "errors"):
            assert re.search(f"{re.escape(SCRIPT[:25])}.*….*/café", page.inner_text(f"#{section}"))
        assert r"\x1b\u202e" in page.inner_text("#rejected")
        assert "idle\tno records" in page.inner_text("#servers")
        assert "frontend-eu-2" in page.inner_text("#clients")
        legend = page.locator(".legend li").all_inner_texts()
        assert (len(legend), legend[0], legend[-1]) == (8, SERVER, "43 other servers")
        assert page.locator("#traffic .bars a[href]:has(i)").count() == 3
        assert page.locator("script, img, svg").count() == 0
        assert page.get_attribute("#rejected-tile", "href") == "#rejected"

        page.get_by_text("Aggregate \N{MULTIPLICATION SIGN} 3").click()
        assert "map input records\n53" in page.inner_text("#dag")

        get_colour = "getComputedStyle(document.body).backgroundColor"
        light_colour = page.evaluate(get_colour)
        page.emulate_media(color_scheme="dark")
        assert page.evaluate(get_colour) != light_colour

        page.clock.set_fixed_time("9000-01-01")
        follow_link("All reports", ".")
        assert page.is_visible("#outdated")
        assert all("/index.html" in url for url in requests)
        assert errors == []
