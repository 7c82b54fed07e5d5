"""Pack the libraries that jobs need into one archive, for nodes that lack them.

It holds the exact versions that are installed here, so nothing is downloaded. The nodes must have
the same Python release, operating system and processor type. To have it sent with each job:

    [mrjob_hadoop]
    upload_archives = ["/path/to/libraries.tar#libraries"]
    cmdenv = {"PYTHONPATH": "libraries"}
"""

import argparse
import os
import sys
import tarfile
from collections.abc import Iterable
from importlib.metadata import Distribution, PackageNotFoundError, distribution
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

FRAME_JOB_LIBRARIES = ("polars", "numpy", "fsspec", "hdfs-native", "isal", "nanoarrow")


def resolve_requirements(names: Iterable[str]) -> list[Distribution]:
    """Return the distributions `names`, and the installed ones that they require transitively."""
    pending = [Requirement(name) for name in names]
    libraries = {canonicalize_name(item.name): distribution(item.name) for item in pending}
    visited: set[Requirement] = set()
    while pending:
        if (requirement := pending.pop()) in visited:
            continue
        visited.add(requirement)
        for library in list(Distribution.discover(name=requirement.name))[:1]:
            libraries[canonicalize_name(requirement.name)] = library
            for dependency in map(Requirement, library.requires or ()):
                marker, extras = dependency.marker, requirement.extras or {""}
                if not marker or any(marker.evaluate({"extra": extra}) for extra in extras):
                    pending.append(dependency)
    return list(libraries.values())


def pack_libraries(archive: Path, libraries: Iterable[Distribution]) -> None:
    """Write the installed files of `libraries` to the tar file `archive`, atomically."""
    temporary_path = archive.with_name(f".{archive.name}.part")
    options = {} if archive.suffix == ".tar" else {"compresslevel": 1}
    try:
        mode = "w:gz" if options else "w"
        with tarfile.open(temporary_path, mode, dereference=True, **options) as tar:  # type: ignore[call-overload]
            for file in (file for library in libraries for file in library.files or ()):
                if not {"..", "__pycache__"} & set(file.parts):
                    tar.add(file.locate(), str(file))
        os.replace(temporary_path, archive)
    finally:
        temporary_path.unlink(missing_ok=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("archive", type=Path, help="The .tar or .tar.gz file to write.")
    parser.add_argument("library", nargs="*", help="Other libraries that your own jobs import.")
    arguments = parser.parse_args()
    if not arguments.archive.name.endswith((".tar", ".tar.gz", ".tgz")):
        parser.error(f"{arguments.archive} must end in .tar or .tar.gz")
    try:
        libraries = resolve_requirements([*FRAME_JOB_LIBRARIES, *arguments.library])
        pack_libraries(arguments.archive, libraries)
    except PackageNotFoundError as error:
        sys.exit(f"{error.name} is not installed here. Install it: pip install {error.name}")
    except InvalidRequirement as error:
        parser.error(str(error))
    except OSError as error:
        sys.exit(f"Cannot write {arguments.archive}: {error}")
    print(f"{arguments.archive} holds {', '.join(sorted(lib.name for lib in libraries))}.")


if __name__ == "__main__":
    main()
