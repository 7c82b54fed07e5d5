"""The shell command that repeats this process's run."""

import os
import re
import shlex
import sys
from collections.abc import Sequence

from tasks.monitoring.redaction import Redactor

# The variables that decide which code and configuration a run finds. None holds a credential.
ENVIRONMENT_VARIABLES = (
    "PYTHONPATH",
    "LUIGI_CONFIG_PATH",
    "LUIGI_CONFIG_PARSER",
    "MRJOB_CONF",
    "HADOOP_HOME",
    "HADOOP_CONF_DIR",
    "SPARK_HOME",
    "AWS_PROFILE",
)


def get_process_arguments() -> list[str] | None:
    """Return this process's command line, or None in an interactive session, which has none."""
    if hasattr(sys, "ps1") or sys.argv[:1] in ([], [""], ["-"]):
        return None
    arguments = sys.orig_argv[1:]
    if arguments[:1] == sys.argv[:1]:  # A script, which may have changed directory since.
        script = getattr(sys.modules["__main__"], "__file__", arguments[0])
        if os.path.dirname(script) == os.path.dirname(sys.executable):
            return [script, *arguments[1:]]
        return [sys.executable, script, *arguments[1:]]
    return [sys.executable, *arguments]


def format_command(arguments: Sequence[str], directory: str, redactor: Redactor) -> str:
    """Return a POSIX shell command that runs `arguments` in `directory`.

    Each secret that `redactor` knows is replaced by a variable that the shell requires to be set.
    """

    def quote(argument: str) -> str:
        parts = redactor.split(argument)
        return "".join(f'"${{{name}:?}}"' if name else _quote(part) for part, name in parts) or "''"

    assignments = [
        f"{name}={quote(os.environ[name])}" for name in ENVIRONMENT_VARIABLES if name in os.environ
    ]
    return " ".join(["cd", quote(directory), "&&", *assignments, *map(quote, arguments)])


def _quote(text: str) -> str:
    r"""Quote `text`, spelling out the characters that a page or terminal cannot show.

    >>> print(_quote("a b\x1b\udcff"))
    'a b'"$(printf '\033')""$(printf '\377')"
    """
    if text.replace("\n", "").isprintable():
        return shlex.quote(text)
    unprintable = re.escape("".join({c for c in text if c != "\n" and not c.isprintable()}))
    quoted = []
    for index, part in enumerate(re.split(f"([{unprintable}])", text)):
        if index % 2:
            octal = "".join(f"\\{byte:03o}" for byte in os.fsencode(part))
            quoted.append(f"\"$(printf '{octal}')\"")
        elif part:
            quoted.append(shlex.quote(part))
    return "".join(quoted)
