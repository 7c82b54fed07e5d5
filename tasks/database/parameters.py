"""The `--database` option.

A task holds the whole URL, and so do the worker processes that receive the task. What Luigi
prints, hashes into the task id or sends to luigid is the URL without its password.
"""

import sys
from typing import Any, override

from tasks.database.url import EXAMPLES, DatabaseUrl
from tasks.runtime.parameters import ValidatedParameter


class DatabaseParameter(ValidatedParameter):
    """A Luigi parameter whose value is a `DatabaseUrl`."""

    def __init__(self) -> None:
        super().__init__(description=f"A database URL, {EXAMPLES}.")

    @override
    def convert(self, value: Any) -> DatabaseUrl:
        if isinstance(value, DatabaseUrl):
            return value
        url = DatabaseUrl.parse(text := str(value))
        # Luigi's failure e-mails quote the command line.
        sys.argv[:] = [argument.replace(text, url.redacted) for argument in sys.argv]
        return url
