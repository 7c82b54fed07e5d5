import shutil

import pytest

from tasks.jobcode import loader


@pytest.mark.parametrize("name", ["times.py", "common.pxd", "intrinsics.h"])
def test_the_digest_covers_the_sources_of_the_compiled_modules(tmp_path, monkeypatch, name):
    code = loader.JobCode.of("tasks.jobs.median_size:MedianSizeJob")
    modules, original_digest = code.list_modules(), code.compute_digest()
    directory = shutil.copytree(modules[loader.NATIVE_PACKAGE].parent, tmp_path / "native")
    with (directory / name).open("a") as source:
        source.write("changed = 1\n")
    copied_modules = modules | {loader.NATIVE_PACKAGE: directory / "__init__.py"}
    monkeypatch.setattr(loader.JobCode, "list_modules", lambda self: copied_modules)
    assert code.compute_digest() != original_digest
