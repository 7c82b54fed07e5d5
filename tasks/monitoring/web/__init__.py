"""The scheduler's web server: luigid, and the pages of the run history."""
