"""Classifying, normalizing and redacting paths and URLs."""

import hashlib
import os
import re
from functools import lru_cache
from urllib.parse import quote, unquote

from tasks.errors import NightmillError
from tasks.filesystems.hadoop_config import read_hadoop_config

HDFS = "hdfs://"
_URL = re.compile(r"(?:https?)?://[^\x00-\x20\"<>]+", re.IGNORECASE)
_PASSWORD = re.compile(r"^([^/]*//[^/:]*):[^/]*@")
_REDACTED_QUERY = re.compile(r"redacted-[0-9a-f]{16}")
# For the signature parameter of each presigning scheme, the parameters that signing again changes.
_SIGNING_PARAMETERS = {
    "X-Amz-Signature": r"X-Amz-(Signature|Algorithm|Credential|Date|Expires|Security-Token)",
    "X-Goog-Signature": r"X-Goog-(Signature|Algorithm|Credential|Date|Expires)",
    "Signature": r"Signature|Expires|AWSAccessKeyId|x-amz-security-token|Key-Pair-Id|Policy",
    "sig": r"sig|se|st|ske|skt",  # Azure.
}
_TRAILING_PUNCTUATION = ".,:;!')]}`\\"


def is_url(path: str) -> bool:
    """Return whether `path` is a URL rather than a local path."""
    return "://" in path


def is_http_url(path: str) -> bool:
    """Return whether `path` is an `http://` or `https://` URL."""
    return path[:8].lower().startswith(("http://", "https://"))


def normalize_path(path: str | os.PathLike[str]) -> str:
    """Return the canonical spelling of a path or URL, which is valid from any directory.

    A local path becomes absolute. Its symbolic links are kept, except one that precedes `..`,
    which the operating system resolves first. An HTTP URL is kept as typed, except that characters
    which no URL may contain are percent-encoded.

    >>> normalize_path("file:///a%20b/c/../d/"), normalize_path("s3://logs/day/")
    ('/a b/d', 's3://logs/day/')
    >>> normalize_path("hdfs://name/logs/"), normalize_path("http://host/a b?key=%2F+")
    ('hdfs://name/logs', 'http://host/a%20b?key=%2F+')
    """
    path = os.fspath(path)
    if path.startswith("file://"):
        path = unquote(path.removeprefix("file://"))
    if is_http_url(path):
        return re.sub(r'[^!-~]|["<>]', lambda match: quote(os.fsencode(match[0])), path)
    if is_url(path):
        # In an object store, `x/` is a prefix and `x` may also be an object.
        return path.rstrip("/") if path.startswith(HDFS) else path
    path = os.path.expanduser(path)
    normalized = "/" if os.path.isabs(path) else os.getcwd()
    for name in path.split("/"):
        if name == "..":
            is_link = os.path.islink(normalized)
            normalized = os.path.dirname(os.path.realpath(normalized) if is_link else normalized)
        elif name not in ("", "."):
            normalized = os.path.join(normalized, name)
    return normalized


def redact_secrets(text: str) -> str:
    """Return `text` without the query and the password of any URL in it.

    A query is replaced by a digest of its URL, so URLs stay different unless only their signatures
    differ. Redacting the result again changes nothing.

    >>> redact_secrets("Cannot read https://host/a.log?token=s3cret: 404")
    'Cannot read https://host/a.log?redacted-eb47f692c6edcfea: 404'
    >>> redact_secrets("s3://logs/day-0?/*.gz")
    's3://logs/day-0?/*.gz'
    """
    return _URL.sub(_redact_url, text) if "://" in text else text


def _redact_url(match: re.Match[str]) -> str:
    url = match[0].rstrip(_TRAILING_PUNCTUATION)
    punctuation = match[0][len(url) :]
    location, separator, query = url.partition("?")
    location = _PASSWORD.sub(r"\1:***@", location)
    # Outside HTTP, `?` is a glob wildcard unless `name=` follows it.
    is_query = query and (is_http_url(url) or re.match(r"[\w-]+=", query))
    if is_query and not _REDACTED_QUERY.fullmatch(query):
        query = f"redacted-{_hash_query(location, query)}"
    return location + separator + query + punctuation


@lru_cache(maxsize=4096)
def _hash_query(location: str, query: str) -> str:
    """Return a slow digest, salted with `location`, of `query` without its signing parameters."""
    parameters = [(item.partition("=")[0], item) for item in query.split("&")]
    patterns = [_SIGNING_PARAMETERS[name] for name, _ in parameters if name in _SIGNING_PARAMETERS]
    kept = (item for name, item in parameters if not any(re.fullmatch(p, name) for p in patterns))
    secret, salt = (text.encode(errors="backslashreplace") for text in ("&".join(kept), location))
    return hashlib.scrypt(secret, salt=salt, n=1 << 12, r=8, p=1, dklen=8).hex()


def qualify_url(path: str) -> str:
    """Return `path`, with the NameNode of `fs.defaultFS` filled in if it is `hdfs:///...`."""
    if not path.startswith(f"{HDFS}/"):
        return path
    if not (root := get_default_hdfs()):
        raise NightmillError(
            f"{path} names no NameNode. Write hdfs://HOST:PORT/..., or set HADOOP_CONF_DIR to "
            "the directory of your cluster's core-site.xml."
        )
    return root + path.removeprefix(HDFS)


def get_default_hdfs() -> str | None:
    """Return Hadoop's `fs.defaultFS`, or None if it is unset or not an HDFS URL."""
    config = read_hadoop_config()
    root = config.get("fs.defaultFS") or config.get("fs.default.name", "")
    return root.rstrip("/") if root.startswith(HDFS) else None


def get_url_root(path: str) -> str:
    """Return the scheme and authority of a URL, or an empty string for a local path.

    >>> get_url_root("hdfs://name:8020/a/b"), get_url_root("/a/b")
    ('hdfs://name:8020', '')
    """
    scheme, separator, remainder = qualify_url(path).partition("://")
    return f"{scheme}://{remainder.partition('/')[0]}" if separator else ""
