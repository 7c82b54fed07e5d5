"""The log scanner and the sum-by-key table, which Cython compiles to C at install.

The modules are in Cython's pure-Python mode, and their loops run without the GIL. A `.pxd` file
declares what a module shares with the others. They contain no job logic and no log format. Jobs
use them through `tasks.formats.logs` and `tasks.jobs.sums`.

Text is a pair of pointers, `start` and `end`, into valid UTF-8. It is read many bytes at a time,
so `PADDING_SIZE` bytes after it must be readable. They never affect a result.
"""

from importlib.machinery import ExtensionFileLoader
from importlib.util import find_spec

from tasks.errors import NightmillError

if not isinstance(getattr(find_spec(f"{__name__}.scanner"), "loader", None), ExtensionFileLoader):
    raise NightmillError(
        f"The modules in {__path__[0]} are not compiled for this Python version and platform. "
        "Run `make` in a checkout, or install Nightmill again."
    )
