"""mrjob is untyped, so mypy cannot check the private names that the engines override and call."""

import ast
import re
from pathlib import Path

import mrjob

from tests.support import ROOT

MRJOB_MODULES = "bin hadoop inline job local options runner sim spark/runner"


def test_every_private_name_is_defined_by_mrjob_or_by_the_engines():
    directory = Path(mrjob.__file__).parent
    source = "".join((directory / f"{name}.py").read_text() for name in MRJOB_MODULES.split())
    defined = set(re.findall(r"(?:def |self\.)(_\w+)(?:\(| = )", source))
    used = set()
    packages = ("engines/clusters", "engines/record", "engines/runners", "testing")
    paths = [path for name in packages for path in (ROOT / "tasks" / name).glob("*.py")]
    for path in [*paths, ROOT / "tasks/jobcode/job_files.py"]:
        for node in ast.walk(ast.parse(path.read_text())):
            match node:
                case ast.FunctionDef(name=name, decorator_list=decorators):
                    is_override = "override" in map(ast.unparse, decorators)
                    (used if is_override else defined).add(name)
                case ast.Attribute(attr=name, ctx=context):
                    (defined if isinstance(context, ast.Store) else used).add(name)
    private = {name for name in used if re.match(r"_[a-z]", name)}
    assert len(private) > 50
    assert private - defined == {"_exit", "_processes"}  # These two are the standard library's.
