"""The script that mrjob's runners start for each task, and the bundle of code that it imports.

mrjob uploads a job's one file and runs it as a script. With the launcher as that file, it can run
a job that has helper modules, is part of a package, or has no `__main__` block.
"""

import importlib.util
import os
from collections.abc import Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
lazy import zipfile

from tasks.jobcode.loader import InMemoryJobCode, JobCode
from tasks.jobcode.observer import NIGHTMILL_ROOT

LAUNCHER = "nightmill_launcher.py"
BUNDLE = "nightmill_code.zip"
# On a cluster node, the extracted bundle: an extension module cannot be imported from a zip file.
BUNDLE_DIRECTORY = "nightmill_modules"
# Nightmill, mrjob, and the replacements for the standard modules that mrjob still imports.
BUNDLED_PACKAGES = ("tasks", "mrjob", "pipes", "distutils")

_SCRIPT = """\
import os
import sys

sys.path.insert(0, {nightmill_root})
sys.path.append(os.path.abspath({bundle!r}))

from tasks.engines.runners.task_wrapper import import_job, run_task

Job = import_job({job_root}, {module!r}, {name!r}, {pickled_class!r})
globals()[Job.__name__] = Job  # Spark imports the job from here, by its own name.

if __name__ == "__main__":
    run_task(Job)
"""


def write_launcher(job: JobCode, directory: Path, *, is_remote: bool) -> None:
    """Write `LAUNCHER` in `directory`. It imports code in place, or the bundle if `is_remote`."""
    extracted = f"os.path.abspath({BUNDLE_DIRECTORY!r})"
    script = _SCRIPT.format(
        nightmill_root=extracted if is_remote else repr(str(NIGHTMILL_ROOT)),
        job_root=extracted if is_remote else repr(str(job.root)),
        bundle=BUNDLE,
        module=job.module,
        name=job.name,
        pickled_class=job.pickled_class if isinstance(job, InMemoryJobCode) else None,
    )
    (directory / LAUNCHER).write_text(script, encoding="utf-8")


def write_bundle(job: JobCode, directory: Path) -> Path:
    """Write `BUNDLE` in `directory`: all that Python needs to run `job`, except its libraries."""
    packages = BUNDLED_PACKAGES + (("cloudpickle",) if isinstance(job, InMemoryJobCode) else ())
    files = dict(item for package in packages for item in _list_package_files(package))
    for module, path in job.build_import_graph().modules.items():
        if not os.path.isabs(module):
            stem = module.replace(".", "/")
            files[f"{stem}/__init__.py" if path.name == "__init__.py" else f"{stem}.py"] = path
    with zipfile.ZipFile(directory / BUNDLE, "w", strict_timestamps=False) as bundle:
        # A package without an __init__.py is found only if its directory has an entry.
        for package in sorted({str(p) for name in files for p in Path(name).parents[:-1]}):
            bundle.mkdir(package)
        for name, path in files.items():
            bundle.write(path, name)
    return directory / BUNDLE


def _list_package_files(package: str) -> Iterator[tuple[str, Path]]:
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(package)
    directory = Path(spec.origin).parent
    for parent, subdirectories, names in directory.walk():
        subdirectories[:] = (name for name in subdirectories if name != "__pycache__")
        prefix = parent.relative_to(directory.parent)
        for name in names:
            if name.endswith((".py", *EXTENSION_SUFFIXES)):
                yield f"{prefix}/{name}", parent / name
