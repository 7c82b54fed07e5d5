"""Nightly's jobs: logs to history, history to aggregates, and aggregates to per-client results."""
