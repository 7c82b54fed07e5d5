import os
import stat

import pytest

from tasks.filesystems.local import MIN_WRITEBACK_BYTES, LocalFileSystem
from tasks.filesystems.permissions import OWNER_ONLY, PUBLIC, Permissions


def get_mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [(0o644, PUBLIC), (0o640, Permissions(group=7)), (0o600, OWNER_ONLY), (0o604, OWNER_ONLY)],
)
def test_permissions_from_mode(mode, expected):
    assert Permissions.from_mode(mode, 7) == expected


@pytest.mark.parametrize(
    ("umask", "is_member", "expected"),
    [
        (0o022, True, [0o750, 0o640, 0o640]),
        (0o002, True, [0o750, 0o640, 0o640]),
        (0o077, True, [0o700, 0o600, 0o600]),
        (0o022, False, [0o700, 0o600, 0o600]),
    ],
)
def test_only_the_sources_group_gets_access(tmp_path, monkeypatch, umask, is_member, expected):
    permissions, modes_before_chown = Permissions(group=os.getegid() + 1), []

    def chown(path, user_id, group_id):
        assert (user_id, group_id) == (-1, permissions.group)
        modes_before_chown.append(get_mode(path))
        if not is_member:
            raise PermissionError

    monkeypatch.setattr(os, "chown", chown)
    file_system, paths = LocalFileSystem(), [str(tmp_path / name) for name in "abc"]
    previous_umask = os.umask(umask)
    try:
        file_system.make_directory(paths[0], permissions)
        file_system.create_file(paths[1], permissions).close()
        file_system.create_file(paths[2]).close()
        file_system.restrict(paths[2], permissions)
    finally:
        assert os.umask(previous_umask) == umask
    assert [get_mode(path) for path in paths] == expected
    assert set(modes_before_chown) == {0o700, 0o600}


def test_a_file_of_one_group_is_not_handed_to_another(tmp_path):
    (path := tmp_path / "a").touch(0o640)
    LocalFileSystem().restrict(str(path), Permissions(group=path.stat().st_gid + 1))
    assert get_mode(path) == 0o600


def test_starting_writeback_loses_no_bytes(tmp_path):
    file_system, path = LocalFileSystem(), tmp_path / "part"
    chunks = [b"header\n", b"a" * (MIN_WRITEBACK_BYTES + 1), b"b" * MIN_WRITEBACK_BYTES]
    with file_system.open(str(path), "wb") as file:
        for chunk in chunks:
            file.write(chunk)
            file_system.start_writeback(file, len(chunk))
    assert path.read_bytes() == b"".join(chunks)
