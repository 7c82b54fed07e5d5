from tests.support.databases import db, postgres, sqlite

__all__ = ["db", "postgres", "sqlite"]
