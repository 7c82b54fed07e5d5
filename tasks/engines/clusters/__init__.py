"""The engines whose tasks run on other machines: `hadoop` and `spark`. Start at `base`.

Spark's executors import this package too, so this file must import nothing.
"""
