"""--log-format and --client-field, for all servers or for each."""

import json

import pytest

from tests.nightly.sites import make_hit
from tests.support import RunError

PIPES = "$time_iso8601|$remote_addr|$request_uri|$status|$body_bytes_sent|$http_x_real_ip"
JSON = json.dumps(dict(zip("taus", PIPES.split("|"), strict=False)) | {"b": "$body_bytes_sent"})


def serve(site, log_format, hit):
    values = {
        "$time_iso8601": hit.time.isoformat(),
        "$remote_addr": hit.client,
        "$request_uri": hit.url,
        "$status": hit.status,
        "$body_bytes_sent": hit.size,
        "$http_x_real_ip": "198.51.100.9",
    }
    for variable, value in values.items():
        log_format = log_format.replace(variable, str(value))
    site.append(f"{log_format}\n", hit.server)
    site.hits.append(hit)


@pytest.mark.parametrize("log_format", [PIPES, JSON])
def test_one_format_applies_to_all_servers(site, log_format):
    for server in site.servers:
        serve(site, log_format, make_hit(1, server=server))
    site.build(1, log_format=log_format)
    site.check(1)


def test_each_server_has_its_own_options_and_stored_records_are_not_read_again(site):
    site.serve(make_hit(1))
    serve(site, PIPES, make_hit(1, server="web2"))
    site.build(1, log_format=json.dumps({"web2": PIPES}))
    serve(site, PIPES, make_hit(1, server="web2"))
    site.hits[-1] = site.hits[-1]._replace(client="198.51.100.9")
    options = {"log_format": {"web2": PIPES}, "client_field": {"web2": "http_x_real_ip"}}
    site.build(1, **options)
    site.check(1)
    assert site.build(1, **options) == []


def test_rejected_lines_become_records_once_their_format_is_given(site):
    site.serve(make_hit(1))
    site.append("junk\n")
    serve(site, PIPES, make_hit(1, url="/news"))
    serve(site, PIPES, make_hit(2, server="web2"))
    with pytest.raises(RunError, match="not in a known log format"):
        site.build(2)
    site.get_log_path("web2").write_text("")
    site.build(2, log_format={"web2": PIPES})
    assert site.read_summary("windows/2026-10-02")["rejected"] == 2
    site.build(2, log_format=PIPES)
    site.check(2)
    assert [row[2:] for row in site.read_table("windows/2026-10-02", "rejected")] == [("2", "junk")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"log_format": {"web1": "combined", "web3": "common"}}, "--log-format names 'web3'"),
        ({"log_format": {"web3": "common"}}, "--log-format names 'web3'"),
        ({"client_field": {"web1": 5}}, "--client-field needs a string for 'web1'"),
        ({"log_format": {"web2": "combind"}}, "web2: .*combind"),
    ],
)
def test_a_bad_option_is_refused_before_anything_is_stored(site, options, message):
    with pytest.raises(RunError, match=message):
        site.build(1, **options)
    assert not site.dest.exists()
