"""Running a job's task in this process, and restoring the state of the process afterwards."""

import os
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

from mrjob.util import save_sys_path


@contextmanager
def use_working_directory(directory: Path) -> Iterator[None]:
    """Change to `directory` and put it on `sys.path`. Restores both, and `os.environ`."""
    saved = dict(os.environ)
    try:
        with save_sys_path(), chdir(directory):
            sys.path.insert(0, str(directory))
            yield
    finally:
        for name in os.environ.keys() - saved.keys():
            del os.environ[name]
        os.environ.update(saved)


def unload_scratch_modules(scratch: Path) -> None:
    """Unload the modules that tasks imported from `scratch`, so the next job imports its own."""
    prefixes = f"{scratch}/", f"{scratch.resolve()}/"
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and file.startswith(prefixes):
            del sys.modules[name]
