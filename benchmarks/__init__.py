"""Whole-process benchmarks of Nightmill and its peers. Run `python -m benchmarks --help`."""
