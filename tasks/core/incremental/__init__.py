"""Doing less on a rerun: reusing map output, and keeping outputs fresh whose rows are the same."""
