"""Luigi parameters whose errors name the option and the values that it accepts."""

import codecs
import operator
import os
from collections.abc import Sequence
from typing import Any, ClassVar, override
from urllib.parse import urlsplit

import luigi

from tasks.errors import NightmillError
from tasks.filesystems.urls import is_url, normalize_path, redact_secrets


class ValidatedParameter(luigi.Parameter):
    """Base parameter. A subclass sets `expected` and implements `convert`.

    It validates values from Python as well as from the command line. With `default=None`, the
    parameter is optional.
    """

    expected = ""  # Completes the sentence "--option takes ...".
    option = "The option"

    def __set_name__(self, owner: type, name: str) -> None:
        if set_name := getattr(super(), "__set_name__", None):  # Luigi 3.6 has none.
            set_name(owner, name)
        self.option = "--" + name.replace("_", "-")

    def convert(self, value: Any) -> Any:
        """Return the canonical form of `value`, or raise ValueError, LookupError or TypeError."""
        raise NotImplementedError

    @override
    def parse(self, value: str) -> Any:
        return self.normalize(value)

    @override
    def normalize(self, value: Any) -> Any:
        if value in (None, "") and self._default is None:
            return None
        try:
            return self.convert(value)
        except ValueError, LookupError, TypeError:
            raise NightmillError(f"{self.option} takes {self.expected}, not {value!r}.") from None

    @override
    def serialize(self, value: Any) -> str:
        return "" if value is None else str(value)

    @override
    def _warn_on_wrong_param_type(self, param_name: str, param_value: Any) -> None:
        """`convert` has checked the type."""


class BoundedNumber(ValidatedParameter, luigi.NumericalParameter):
    """A number from `min_value` to `max_value`, both included."""

    def __init__(self, var_type: type, min_value: int, max_value: int, **options: Any) -> None:
        bounds = {"min_value": min_value, "max_value": max_value, "right_op": operator.le}
        super().__init__(var_type=var_type, **bounds, **options)
        self.description = options.get("description")
        kind = "a whole number" if var_type is int else "a number"
        self.expected = f"{kind} from {min_value} to {max_value:,}"

    @override
    def convert(self, value: Any) -> Any:
        return luigi.NumericalParameter.parse(self, str(value))


class Count(BoundedNumber):
    """A whole number from 1 to `max_value`."""

    def __init__(self, max_value: int = 10**15, **options: Any) -> None:
        super().__init__(int, 1, max_value, **options)


class OrderedChoice(ValidatedParameter, luigi.ChoiceParameter):
    """One of `choices`, which the option's help lists in order."""

    def __init__(self, choices: Sequence[str], description: str, **options: Any) -> None:
        super().__init__(choices=choices, **options)
        self.expected = f"one of {', '.join(choices)}"
        self.description = f"{description}: {self.expected}."

    @override
    def convert(self, value: Any) -> Any:
        return luigi.ChoiceParameter.normalize(self, value)


class OptionalText(ValidatedParameter):
    """Any text. The default is None."""

    def __init__(self, **options: Any) -> None:
        super().__init__(default=None, **options)

    @override
    def convert(self, value: Any) -> str:
        return str(value)


class Encoding(ValidatedParameter):
    """The name of a text encoding."""

    expected = "a text encoding, such as utf-8, cp1252, latin-1 or utf-16"

    @override
    def convert(self, value: Any) -> str:
        b"\n".decode(value, "replace")  # Fails for codecs that are not text encodings.
        return codecs.lookup(value).name.removesuffix("-sig")


class Location(ValidatedParameter):
    """A path or URL. A path is made absolute, so that a task is the same from any directory.

    The serialized form, which reaches luigid, logs and manifests, omits a URL's query.
    """

    expected = "a path or URL"
    # Luigi recreates each task that `run()` yields from its serialized parameters.
    _urls_by_serialized_form: ClassVar[dict[str, str]] = {}

    @override
    def convert(self, value: Any) -> str:
        if not (location := os.fspath(value)):
            raise ValueError
        if is_url(location) and urlsplit(location).password is not None:
            raise NightmillError(
                f"{self.option} has a password in its URL. Set it in fsspec's configuration."
            )
        return normalize_path(self._urls_by_serialized_form.get(location, location))

    @override
    def serialize(self, value: Any) -> str:
        text = super().serialize(value)
        if (redacted := redact_secrets(text)) != text:
            self._urls_by_serialized_form[redacted] = text
        return redacted


class Source(Location):
    """Input files. Freshness follows the files that it matches, not how it is spelled."""
