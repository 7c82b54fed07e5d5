"""Checkpoints of what has been read of each log. The entry point is `checkpoint.LogCheckpoint`."""
