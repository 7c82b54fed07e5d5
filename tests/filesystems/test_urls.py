import pytest
from hypothesis import given, strategies

from tasks.filesystems.urls import normalize_path, redact_secrets


@pytest.mark.parametrize(
    "template",
    [
        "https://host/a.gz?X-Amz-Signature=s3cret&versionId={}",
        "HTTP://[::1]:80/?{}",
        "Cannot read http://host/a?token={}: 404",
        "Task(source=http://host/a?token={}, dest=/out)",
        '{{"http://host/a?token={}": [1, "x"]}}',
        "url='http://host/a?q=it's&token={}'",
        "\x1b[31mhttp://host/a?{}\x1b[0m",
        "source_http://host/a?{}",
        "postgresql://host/db?password={}",
    ],
)
def test_a_query_is_hidden_but_keeps_its_identity(template):
    redacted = redact_secrets(template.format("s3cret"))
    assert "s3cret" not in redacted
    assert redacted != redact_secrets(template.format("other"))
    assert redacted == redact_secrets(redacted)
    assert redacted.startswith(template.format("").partition("?")[0])
    assert redacted.endswith(template.format("|").partition("|")[2])


def test_a_password_is_hidden():
    assert redact_secrets("via http://me:s3cret@proxy:3128/") == "via http://me:***@proxy:3128/"


@pytest.mark.parametrize("text", ["/logs/a?b=c", "s3://logs/a?.log", "Is it http://host:80/a@b?"])
def test_text_without_secrets_is_unchanged(text):
    assert redact_secrets(text) == text


@given(strategies.text("ab =&?#:/@'\"<.,)\né"))
def test_a_normalized_url_is_redacted_whole(query):
    url = normalize_path(f"http://host/a?{query}s3cret")
    redacted = redact_secrets(url)
    assert "s3cret" not in redacted
    assert redact_secrets(f"Cannot read {url}: 404") == f"Cannot read {redacted}: 404"
    assert (normalize_path(url), redact_secrets(redacted)) == (url, redacted)


def test_a_parent_reference_follows_a_symbolic_link(tmp_path, monkeypatch):
    (tmp_path / "real/sub").mkdir(parents=True)
    (tmp_path / "link").symlink_to("real/sub")
    monkeypatch.chdir(tmp_path)
    assert normalize_path("link/../f") == f"{tmp_path}/real/f"
    assert normalize_path("./link//f/") == f"{tmp_path}/link/f"
    assert normalize_path("real/../link") == f"{tmp_path}/link"


@pytest.mark.parametrize(
    "query",
    [
        "X-Amz-Date={0}&X-Amz-Credential={0}&X-Amz-Signature={0}",
        "X-Goog-Date={0}&X-Goog-Signature={0}",
        "Expires={0}&Signature={0}",
        "se={0}&sig={0}",
    ],
)
def test_a_url_that_is_signed_again_has_the_same_digest(query):
    def redact_url(version, signature):
        return redact_secrets(f"https://host/a?versionId={version}&{query.format(signature)}")

    assert redact_url(1, "old") == redact_url(1, "new") != redact_url(2, "new")


def test_signing_parameters_count_in_a_query_without_a_signature():
    assert redact_secrets("https://host/a?st=1") != redact_secrets("https://host/a?st=2")
