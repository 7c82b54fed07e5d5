"""Loading a job, and its digest, dependencies and tracebacks.

Cluster nodes import this package, so it must not import Luigi.
"""
