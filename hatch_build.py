"""Compiles `tasks/formats/native` with Cython and a C compiler.

Hatchling runs this for a wheel and for an editable install. `python hatch_build.py` compiles the
modules that are out of date in place. `CC` and `CFLAGS` select the compiler and add flags.
"""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parent
PACKAGE = Path("tasks/formats/native")
CYTHON_DIRECTIVES = {
    "language_level": 3,
    "infer_types": True,
    "cdivision": True,
    "auto_pickle": False,
}
COMPILER_FLAGS = ["-O3", "-fPIC", "-fwrapv", "-fno-strict-aliasing", "-DNDEBUG", "-shared"]
# Processors predict the matcher's dispatch far better as branches than as an indirect jump.
COMPILER_FLAGS += [
    "-fno-jump-tables",
    "-fno-tree-slp-vectorize",
    "-DCYTHON_INLINE=inline __attribute__((always_inline))",
]


def find_compiler() -> list[str]:
    """Return the command of a C compiler, or exit with instructions to install one."""
    commands = [os.environ["CC"]] if os.environ.get("CC") else ["cc", "gcc", "clang"]
    for command in map(shlex.split, commands):
        if shutil.which(command[0]):
            return command
    raise SystemExit(
        f"Nightmill needs a C compiler to build its log scanner, and found no {', '.join(commands)}"
        " on PATH. Install one (Debian and Ubuntu: `apt install gcc libc6-dev`; Fedora: "
        "`dnf install gcc`), or set CC to its path."
    )


def compile_modules(root: Path = ROOT) -> list[Path]:
    """Compile each module under `root` that is older than its sources, and return all of them."""
    suffix = sysconfig.get_config_var("EXT_SUFFIX")
    sources = [path for path in (root / PACKAGE).glob("*.py") if path.stem != "__init__"]
    modules = {source: source.with_suffix(suffix) for source in sources}
    shared_inputs = [Path(__file__), *(root / PACKAGE).glob("*.pxd"), *(root / PACKAGE).glob("*.h")]
    stale_sources = [
        source
        for source, module in modules.items()
        if not module.exists()
        or any(path.stat().st_mtime > module.stat().st_mtime for path in (source, *shared_inputs))
    ]
    if stale_sources:
        command = [*find_compiler(), *COMPILER_FLAGS, *shlex.split(os.environ.get("CFLAGS", ""))]
        command += ["-I", sysconfig.get_path("include"), "-I", str(root / PACKAGE)]
        if sys.platform == "darwin":
            command += ["-undefined", "dynamic_lookup"]
        with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor(2) as pool:
            c_files = translate_to_c(stale_sources, root, Path(directory))
            commands = [
                [*command, str(c_file), "-o", str(modules[source])]
                for source, c_file in zip(stale_sources, c_files, strict=True)
            ]
            list(pool.map(subprocess.check_call, commands))
    return list(modules.values())


def translate_to_c(sources: list[Path], root: Path, directory: Path) -> list[Path]:
    """Run Cython on `sources`, and return the C files that it wrote to `directory`."""
    directives = ",".join(f"{name}={value}" for name, value in CYTHON_DIRECTIVES.items())
    options = ["-X", directives, "-I", str(root), "-o", str(directory)]
    subprocess.check_call([sys.executable, "-m", "cython", *options, *map(str, sources)])
    return [directory / f"{source.stem}.c" for source in sources]


def get_build_hook() -> type:
    """Return the hook class. Hatchling is installed only in the build environment."""
    from hatchling.builders.hooks.plugin.interface import BuildHookInterface

    class CompileHook(BuildHookInterface):
        def initialize(self, version: str, build_data: dict) -> None:
            modules = compile_modules()
            build_data["artifacts"] += [f"/{module.relative_to(ROOT)}" for module in modules]
            build_data |= {"pure_python": False, "infer_tag": True}

    return CompileHook


if __name__ == "__main__":
    compile_modules()
