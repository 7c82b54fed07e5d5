"""Finding the secrets in a run's tasks and command line, and removing them from text."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from urllib.parse import unquote

import luigi
from luigi.parameter import ParameterVisibility
from luigi.task_register import Register, TaskClassAmbigiousException

from tasks.filesystems.urls import redact_secrets

REDACTED = "***"
# A shorter secret is replaced only as a whole word, so that "1" does not mangle every number.
MIN_SUBSTRING_LENGTH = 6
# A URL's query value of this length is also removed where a message quotes it without its URL.
MIN_TOKEN_LENGTH = 16

_SECRET_NAME = re.compile(r"(pas+w(or)?d|pwd|secret|token|(api|access|secret)[-_]?key)$", re.I)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:(?!\d*(?:/|$))([^\s\"]+)@")
_URL_QUERY = re.compile(r"(\w[\w+]*)://[^\s\"?]*\?([^\s\"]+)")


class Redactor:
    """The secrets of one run. Each has the name of the shell variable that stands for it."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self._pattern: re.Pattern[str] | None = None

    def add_task(self, task: luigi.Task) -> None:
        """Learn the values of the parameters of `task` that are private, hidden or credentials."""
        for name, value in task.param_kwargs.items():
            parameter = getattr(type(task), name)
            if _is_secret(name, parameter):
                if value:
                    self._add(name, parameter.serialize(value))
            elif isinstance(value, str):
                self._add_urls(value)

    def add_arguments(self, arguments: Sequence[str]) -> None:
        """Learn the secrets in a command line, which need not be valid."""
        is_secret_by_flag = dict(_list_flags(arguments))
        secret_flags = [flag for flag, is_secret in is_secret_by_flag.items() if is_secret]
        for argument, following in zip(arguments, [*arguments[1:], ""], strict=False):
            self._add_urls(argument)
            flag, has_value, value = argument.partition("=")
            if flag.startswith("--") and flag != "--":
                # argparse accepts any unambiguous prefix of a flag.
                if flag not in is_secret_by_flag:
                    flag = next((known for known in secret_flags if known.startswith(flag)), flag)
                is_secret = is_secret_by_flag.get(flag, _SECRET_NAME.search(flag))
                if is_secret and (has_value or not following.startswith("--")):
                    self._add(flag[2:], value if has_value else following)
            # RangeDaily's --of-params holds parameters as JSON.
            for name, literal in re.findall(r'"(\w+)"\s*:\s*"((?:[^"\\]|\\.)*)"', argument):
                if is_secret_by_flag.get(_get_flag(name)):
                    self._add(name, literal)

    def redact(self, text: str) -> str:
        """Return `text` without known secrets, URL passwords and URL queries, as valid Unicode."""
        text = "".join(REDACTED if name else part for part, name in self.split(text))
        return redact_secrets(text).encode(errors="backslashreplace").decode()

    def split(self, text: str) -> Iterator[tuple[str, str | None]]:
        """Yield the consecutive parts of `text`, each with its variable name if it is a secret."""
        if self._names and not self._pattern:
            alternatives = (
                re.escape(secret)
                if len(secret) >= MIN_SUBSTRING_LENGTH
                else rf"(?<!\w){re.escape(secret)}(?!\w)"
                for secret in sorted(self._names, key=len, reverse=True)
            )
            self._pattern = re.compile(f"({'|'.join(alternatives)})")
        for index, part in enumerate(self._pattern.split(text) if self._pattern else [text]):
            if part:
                yield part, self._names[part] if index % 2 else None

    def _add_urls(self, text: str) -> None:
        if "://" not in text:
            return
        for password in _URL_PASSWORD.findall(text):
            self._add("url_password", password)
        for scheme, query in _URL_QUERY.findall(text):
            is_http = scheme.lower() in ("http", "https")
            if is_http:
                self._add("url_query", query)
            for name, _, value in (pair.partition("=") for pair in query.split("&")):
                if _SECRET_NAME.search(name) or (is_http and len(value) >= MIN_TOKEN_LENGTH):
                    self._add(name, value)

    def _add(self, name: str, secret: str) -> None:
        if not secret or secret in self._names:
            return
        # The prefix keeps clear of variables that a shell has set already, such as USER.
        base = "SECRET_" + re.sub(r"\W", "_", name, flags=re.ASCII).upper()
        # An error message may quote a secret decoded, or escaped.
        for spelling in (secret, unquote(secret), repr(secret)[1:-1], json.dumps(secret)[1:-1]):
            if spelling not in self._names:
                variable, count = base, 1
                while variable in self._names.values():
                    variable = f"{base}_{(count := count + 1)}"
                self._names[spelling] = variable
        self._pattern = None


def _is_secret(name: str, parameter: luigi.Parameter) -> bool:
    if isinstance(parameter, luigi.BoolParameter):
        return False
    return parameter.visibility != ParameterVisibility.PUBLIC or bool(_SECRET_NAME.search(name))


def _list_flags(arguments: Sequence[str]) -> Iterator[tuple[str, bool]]:
    """Yield Luigi's flags for the tasks named in `arguments`, each with whether it is secret."""
    text = _get_flag(" ".join(arguments))
    for family in Register.task_names():
        if _get_flag(family)[2:] not in text:  # Listing the parameters of every task takes 3 ms.
            continue
        with suppress(TaskClassAmbigiousException):
            for name, parameter in Register.get_task_cls(family).get_params():
                is_secret = _is_secret(name, parameter)
                yield _get_flag(f"{family}_{name}"), is_secret
                if family in arguments:
                    yield _get_flag(name), is_secret


def _get_flag(name: str) -> str:
    return "--" + name.replace("_", "-")
