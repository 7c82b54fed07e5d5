"""The local files that a job uploads besides its modules. Its rows depend on them too."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mrjob.conf import combine_path_lists
from mrjob.fs.local import _from_file_uri
from mrjob.setup import parse_setup_cmd

from tasks.errors import NightmillError
from tasks.filesystems.urls import is_url


def list_job_files(job: Any) -> list[Path]:
    """Return the files that the instance `job` uploads, with directories expanded."""
    files: set[Path] = set()
    for name, is_required in _list_declared_paths(job):
        if is_url(name) and not name.startswith("file:///"):
            continue
        path = Path(_from_file_uri(name).partition("#")[0]).absolute()
        if path.is_dir():
            found = (file for file in path.rglob("*", recurse_symlinks=True) if file.is_file())
            files.update(file for file in found if file.parent.name != "__pycache__")
        elif path.exists():
            files.add(path)
        elif is_required:
            raise NightmillError(f"{type(job).__name__} needs {path}, which does not exist.")
    return sorted(files)


def _list_declared_paths(job: Any) -> Iterator[tuple[str, bool]]:
    """Yield each path as mrjob takes it, and whether it must exist on this machine."""
    settings = job._job_kwargs()
    uploads = [settings[f"upload_{kind}"] for kind in ("files", "dirs", "archives")]
    file_args = [
        arg["path"] for arg in job._non_option_kwargs()["extra_args"] if isinstance(arg, dict)
    ]
    for name in (*combine_path_lists(*uploads, job.options.py_files), *file_args):
        yield name, True
    defaults = [job.arg_parser.get_default(option) for option in job._file_arg_dests]
    steps = [step.get("jar") or step.get("script") for step in job._steps_desc()]
    tokens = [token for command in job.options.setup or () for token in parse_setup_cmd(command)]
    setup_files = [token["path"] for token in tokens if isinstance(token, dict)]
    for name in (*combine_path_lists(settings["libjars"]), *defaults, *steps, *setup_files):
        if name and isinstance(name, str):
            yield name, False
