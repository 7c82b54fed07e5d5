"""The embedded engine for plain `MRJob`s: mrjob's results, on all cores, in bounded memory.

It calls the job's methods directly, and sorts each key once rather than once per record.
"""
