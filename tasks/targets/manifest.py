"""`_manifest.json`: what an output was built from, and which files it consists of."""

import json
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self

from tasks.errors import NightmillError
from tasks.filesystems import open_bytes
from tasks.filesystems.urls import redact_secrets
from tasks.formats.files import StoredSchema
from tasks.targets.checksums import FileChecksum

FORMAT = 2
MANIFEST = "_manifest.json"
PART_PREFIX = "part-"


@dataclass(frozen=True)
class BuildSpec:
    """The inputs that determine an output's rows. URLs in them are stored without secrets.

    Attributes:
        task: The task family.
        parameters: The significant parameters, serialized.
        code: The digest of the job's code.
        arguments: The job's command-line arguments.
        sources: The size, version and modification time of each input file, by path.
        upstream: The build ID of each required output, by relative path.
    """

    task: str
    parameters: dict[str, str]
    code: str = ""
    arguments: list[str] = field(default_factory=list)
    sources: dict[str, list[Any]] = field(default_factory=dict)
    upstream: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        sources = {redact_secrets(path): state for path, state in self.sources.items()}
        object.__setattr__(self, "sources", sources)
        object.__setattr__(self, "parameters", _redact_json(self.parameters))
        object.__setattr__(self, "arguments", _redact_json(self.arguments))

    def list_changes_since(self, old: BuildSpec) -> Iterator[str]:
        """Yield a short description of each difference from `old`.

        >>> old = BuildSpec("T", {"width": "5"}, sources={"/logs/a.log": [10, "x"]})
        >>> new = BuildSpec("T", {"width": "9"}, sources={"/logs/a.log": [12, "y"]})
        >>> list(new.list_changes_since(old))
        ['width changed', 'a.log grew']
        """
        if self.task != old.task:
            yield f"written by {old.task}"
        for name in _list_changed_keys(self.parameters, old.parameters):
            yield f"{name} changed"
        if self.parameters == old.parameters and self.arguments != old.arguments:
            yield "job arguments changed"
        if self.code != old.code:
            yield "job code changed"
        for path in _list_changed_keys(self.sources, old.sources):
            change = _describe_file_change(old.sources.get(path), self.sources.get(path))
            yield f"{posixpath.basename(path)} {change}"
        for path in _list_changed_keys(self.upstream, old.upstream):
            yield f"{posixpath.basename(path)} was rebuilt"


@dataclass(frozen=True)
class Manifest:
    """The record of one build of an output directory.

    Attributes:
        build_spec: What the output was built from.
        build_id: Changes whenever a build changes the rows.
        run_id: The run that built it.
        files: The size of each file, by name.
        counters: The job's counters.
        timings: `started`, in ISO 8601, and `seconds`.
        settings: Options that never change the rows, such as the engine.
        reset: Whether `nightmill reset` has marked the output stale.
        schema: The columns of a frame job's rows.
        dependencies: What the job was observed to use while it ran.
        checksums: The checksum of each non-empty file, by name. Format 1 has none.
        first_build_id: The `build_id` of the directory's first build, which identifies the output
            after a move. If it is empty, `dumps` stores `build_id`.
    """

    build_spec: BuildSpec
    build_id: str
    run_id: str
    files: dict[str, int]
    counters: dict[str, int]
    timings: dict[str, Any]
    settings: dict[str, str]
    reset: bool = False
    schema: StoredSchema | None = None
    dependencies: dict[str, Any] = field(default_factory=dict)
    checksums: dict[str, FileChecksum] = field(default_factory=dict)
    first_build_id: str = ""

    def dumps(self) -> str:
        """Return the text of `_manifest.json`. Its keys are a stored format."""
        stored = {
            "format": FORMAT,
            "task": self.build_spec.task,
            "parameters": self.build_spec.parameters,
            "build": self.build_id,
            "first_build": self.first_build_id or self.build_id,
            "run": self.run_id,
            "schema": self.schema,
            "files": self.files,
            "checksums": {
                name: {"xxh3_128": checksum.digest, "version": checksum.version}
                for name, checksum in self.checksums.items()
            },
            "counters": self.counters,
            "timings": self.timings,
            "settings": _redact_json(self.settings),
            "reset": self.reset,
            "built_from": {
                "code": self.build_spec.code,
                "arguments": self.build_spec.arguments,
                "sources": self.build_spec.sources,
                "upstream": self.build_spec.upstream,
            },
            "dependencies": _redact_json(self.dependencies),
        }
        return json.dumps(stored, indent=1) + "\n"

    @classmethod
    def loads(cls, text: bytes, path: str) -> Self | None:
        """Parse the manifest of the output at `path`. Return None if `text` is not a manifest."""
        try:
            stored = json.loads(text)
            built_from = stored["built_from"]
            if stored["format"] > FORMAT:
                raise NightmillError(f"A newer Nightmill wrote {path}. Upgrade to use it.")
            return cls(
                BuildSpec(
                    task=stored["task"],
                    parameters=stored["parameters"],
                    code=built_from["code"],
                    arguments=built_from["arguments"],
                    sources=built_from["sources"],
                    upstream=built_from["upstream"],
                ),
                build_id=stored["build"],
                run_id=stored["run"],
                files=dict(stored["files"]),
                counters=stored["counters"],
                timings=stored["timings"],
                settings=stored["settings"],
                reset=stored["reset"],
                schema=stored.get("schema"),
                dependencies=stored.get("dependencies", {}),
                checksums={
                    name: FileChecksum(digest=checksum["xxh3_128"], version=checksum["version"])
                    for name, checksum in stored.get("checksums", {}).items()
                },
                first_build_id=stored.get("first_build", stored["build"]),
            )
        except ValueError, KeyError, TypeError, AttributeError:
            return None


def read_manifest(directory: str) -> Manifest | None:
    """Return the manifest in `directory`, or None if it is absent, damaged or not Nightmill's."""
    try:
        with open_bytes(f"{directory}/{MANIFEST}") as file:
            return Manifest.loads(file.read(), directory)
    except FileNotFoundError, NotADirectoryError, IsADirectoryError:
        return None


def _redact_json(value: Any) -> Any:
    """Return a JSON value with `redact_secrets` applied to every string in it."""
    match value:
        case str():
            return redact_secrets(value)
        case list():
            return [_redact_json(item) for item in value]
        case dict():
            return {_redact_json(key): _redact_json(item) for key, item in value.items()}
    return value


def _list_changed_keys(new: dict[str, Any], old: dict[str, Any]) -> list[str]:
    return [name for name in new | old if new.get(name) != old.get(name)]


def _describe_file_change(old: list[Any] | None, new: list[Any] | None) -> str:
    if old is None or new is None:
        return "is gone" if old else "is new"
    return "grew" if new[0] > old[0] else "shrank" if new[0] < old[0] else "changed"
