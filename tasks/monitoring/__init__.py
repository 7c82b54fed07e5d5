"""The run history: recording runs, storing them, and serving them beside luigid."""
