"""Tables in SQLite and PostgreSQL.

Only the Luigi process connects to a database. Jobs exchange files with it, so a password stays on
one machine, and a task that a cluster attempts twice changes no table. Importing this package,
`url` or `parameters` does not import SQLAlchemy.
"""
