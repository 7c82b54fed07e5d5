"""What pipelines are built from. Start at `tasks.mapreduce`.

This package is also imported on cluster nodes, so nothing here may import Luigi.
"""

import os
import warnings

# The stand-ins that let mrjob and Luigi 3.6 import say so on every run.
warnings.filterwarnings("ignore", r".*(pipes|distutils|pkg_resources).*(removed|deprecated)")

# Polars' allocator reads this. With few arenas, one block's memory is reused for the next.
_ARENAS = 1 + (os.process_cpu_count() or 1) // 4
os.environ.setdefault(
    "_RJEM_MALLOC_CONF", f"narenas:{_ARENAS},oversize_threshold:0,muzzy_decay_ms:0"
)
