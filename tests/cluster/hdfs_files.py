"""Writing, listing and downloading test files on HDFS."""

from tasks.engines.cache import copy_file
from tasks.filesystems import get_file_system, open_bytes


def write_url(url, data):
    with open_bytes(url, "wb") as file:
        file.write(data.encode() if isinstance(data, str) else data)
    return url


def list_names(url):
    return sorted(get_file_system(url).list_file_sizes(url))


def download_output(url, directory):
    """Copy the output at `url` to the new `directory`, for the helpers of `tests.support`."""
    directory.mkdir()
    for name in list_names(url):
        copy_file(f"{url}/{name}", str(directory / name))
    return directory
