"""Static analysis of a Python file: its syntax tree and its imports."""

import ast
import hashlib
import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import astuple, dataclass
from functools import cache
from pathlib import Path

from tasks.errors import JobError
from tasks.filesystems.user_cache import get_cache_directory, write_cache_entry

CACHE_FORMAT = b"1"  # Change it whenever `_parse_source` gives other results.


@dataclass(frozen=True)
class Syntax:
    """The result of parsing one source file."""

    tree: str  # The dumped syntax tree, which has no comments, docstrings or layout.
    imports: tuple[str, ...]  # Every name that may be a module. Relative names keep their dots.
    run_classes: tuple[str, ...]  # Each `Name` in a statement that calls `Name.run()`.


def parse_file(path: Path) -> Syntax:
    """Parse `path`, or raise a `JobError` that names the invalid line."""
    try:
        return _parse_source(path.read_bytes())
    except SyntaxError as error:
        line = f"\n    {error.text.strip()}" if error.text else ""
        raise JobError(
            f"{path}, line {error.lineno}, is not valid Python 3: {error.msg}{line}"
        ) from None


def parse_file_with_cache(path: Path) -> Syntax:
    """Parse `path`, keeping the result in the user's cache directory for later processes."""
    return _load_or_parse(path, path.read_bytes())


@cache
def _load_or_parse(path: Path, source: bytes) -> Syntax:
    directory = get_cache_directory("syntax")
    entry_path = f"{directory}/{hashlib.sha256(bytes(path)).hexdigest()}"
    key = hashlib.sha256(sys.version.encode() + CACHE_FORMAT + source).hexdigest()
    with suppress(OSError, ValueError), open(entry_path, "rb") as entry:
        stored_key, tree, imports, run_classes = json.load(entry)
        if stored_key == key:
            return Syntax(tree, tuple(imports), tuple(run_classes))
    syntax = parse_file(path)
    write_cache_entry(entry_path, json.dumps([key, *astuple(syntax)]).encode())
    return syntax


@cache
def compute_source_digest(source: bytes) -> str:
    """Return a digest of `source` that ignores comments, docstrings and layout."""
    try:
        return hashlib.sha256(_parse_source(source).tree.encode()).hexdigest()
    except SyntaxError:  # A script in FILES may be meant for another Python version.
        return hashlib.sha256(source).hexdigest()


@cache
def _parse_source(source: bytes) -> Syntax:
    tree = ast.parse(source)
    imports: list[str] = []
    run_classes: list[str] = []
    nodes: list[ast.AST] = [tree]
    for node in nodes:  # Only statements: visiting expressions would double the time.
        match node:
            case ast.Import() | ast.ImportFrom():
                imports += _list_imported_names(node)
            case ast.Expr(value=ast.Call() as call):
                run_classes += _list_run_classes(call)
            case ast.Module() | ast.ClassDef() | ast.FunctionDef() | ast.AsyncFunctionDef():
                if ast.get_docstring(node, clean=False) is not None:
                    del node.body[0]
        for field in ("body", "orelse", "finalbody", "handlers", "cases"):
            nodes += getattr(node, field, ())
    return Syntax(ast.dump(tree), tuple(imports), tuple(run_classes))


def _list_run_classes(call: ast.Call) -> Iterator[str]:
    for node in ast.walk(call):
        match node:
            case ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr="run")):
                yield name


def _list_imported_names(node: ast.Import | ast.ImportFrom) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
        return
    base = "." * node.level + (node.module or "")
    yield base
    yield from (f"{base}{'.' if node.module else ''}{alias.name}" for alias in node.names)
