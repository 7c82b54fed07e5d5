"""Readers and writers: bytes to records and back. It runs on cluster nodes, without Luigi."""
