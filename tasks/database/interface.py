"""The operations that loading and exporting need, beyond those that SQLAlchemy makes uniform."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

from sqlalchemy import URL, Connection, Engine, NullPool, Table, create_engine, exc, inspect
from sqlalchemy.schema import CreateTable
lazy import polars as pl

from tasks.errors import NightmillError
from tasks.filesystems.permissions import PUBLIC, Permissions

CHECKPOINT_TABLE = "nightmill_ledger"
REJECT_TABLE = "nightmill_rejected"
LOAD_TABLE = "nightmill_loads"


class UnstorableValueError(NightmillError):
    """The database refused a value.

    Attributes:
        row_number: The row's number in the load, from 1, if the database gives it.
        character: The character that the database's encoding lacks, if that is the cause.
    """

    def __init__(self, message: str, row_number: int | None = None, character: str = "") -> None:
        super().__init__(message)
        self.row_number, self.character = row_number, character


class Database(ABC):
    """A database at `url`. `name` is the URL without its password, for messages.

    A subclass sets the class variables and implements the abstract methods. TSV is the format of
    `tasks.formats.rows`.
    """

    driver: ClassVar[str]
    driver_error: ClassVar[type[Exception]]
    connect_defaults: ClassVar[dict[str, Any]]  # The URL's own options take precedence.

    def __init__(self, url: URL, name: str) -> None:
        self._url = url.set(drivername=self.driver)
        self.name = name

    @contextmanager
    def transaction(self, locked_table: str | None = None) -> Iterator[Connection]:
        """Open a read-only transaction, or the only one of Nightmill's to write `locked_table`.

        Raises:
            NightmillError: The driver raised an error.
        """
        options = {k: v for k, v in self.connect_defaults.items() if k not in self._url.query}
        try:
            with _get_engine(self._url, **options).begin() as connection:
                self.begin(connection, locked_table)
                yield connection
        except (exc.SQLAlchemyError, self.driver_error) as error:
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0].rstrip(".")
            raise NightmillError(f"Cannot use --database {self.name}: {cause}.") from None

    def exists(self) -> bool:
        """Return False if connecting would create the database."""
        return True

    def create(self, permissions: Permissions) -> None:  # noqa: B027
        """Create the database with `permissions`, if it is a file that does not exist."""

    def get_permissions(self) -> Permissions:
        """Return who may read data that is exported from the database."""
        return PUBLIC

    def get_encoding(self, connection: Connection) -> str:
        """Return a Python encoding all of whose characters the database can store."""
        return "utf-8"

    def get_portable_path(self, path: str) -> str:
        """Return a spelling of `path` that stays the same if it moves with the database."""
        return path

    def get_schema(self, connection: Connection, table: str) -> str:
        """Return the schema in which the name `table` resolves, or else would be created."""
        return ""

    def list_schemas(self, connection: Connection, table: str) -> set[str]:
        """Return all schemas that have a table with the name `table`."""
        return set()

    def get_table_key(self, connection: Connection, table: str, metadata_table: str) -> str:
        """Return the name by which rows of `metadata_table` refer to `table`.

        It has a schema only if the two tables are in different schemas.
        """
        schema, name = self.get_schema(connection, table), self.normalize_name(table)
        return name if schema == self.get_schema(connection, metadata_table) else f"{schema}.{name}"

    def validate_table_name(self, table: str) -> None:
        """Raise `NightmillError` if rows cannot be loaded into a table named `table`."""
        if self.normalize_name(table) in ("", CHECKPOINT_TABLE, REJECT_TABLE, LOAD_TABLE):
            raise NightmillError(f"--table cannot be {table!r}. Choose another name.")

    def create_metadata_table(self, connection: Connection, table: Table) -> None:
        """Create `table`, which loads of different tables share, unless it exists."""
        if not inspect(connection).has_table(table.name):
            self.lock(connection, CHECKPOINT_TABLE)
            connection.execute(CreateTable(table, if_not_exists=True))

    @abstractmethod
    def begin(self, connection: Connection, locked_table: str | None) -> None:
        """Set up a new transaction, as `transaction` describes it."""

    @abstractmethod
    def lock(self, connection: Connection, name: str) -> None:
        """Keep other transactions from locking `name` until this writing transaction ends."""

    @abstractmethod
    def normalize_name(self, name: str) -> str:
        """Return one spelling for all identifiers that are equivalent to `name`."""

    @abstractmethod
    def load_tsv(self, connection: Connection, table: Table, parts: Sequence[Path]) -> None:
        """Append the TSV files `parts` to `table`, whose columns hold text and integers."""

    @abstractmethod
    def load_frames(
        self,
        connection: Connection,
        table: str,
        names: Sequence[str],
        frames: Iterable[pl.DataFrame],
        constants: Mapping[str, int],
    ) -> None:
        """Append `frames` to the columns `names` of `table`, with `constants` in other columns.

        The frames must come from `columns.convert_frame`.
        """

    @abstractmethod
    def dump(self, connection: Connection, table: str, columns: Sequence[str]) -> Iterator[bytes]:
        """Yield one state of `columns` of `table` as UTF-8 TSV, after an empty first column.

        That column keeps a row from being a blank line or starting with a byte order mark.
        """


@cache
def _get_engine(url: URL, **connect_options: Any) -> Engine:
    """Return an engine that caches compiled statements, and keeps no connection open."""
    return create_engine(url, poolclass=NullPool, connect_args=connect_options)


def quote_identifier(name: str) -> str:
    """Quote `name` for a bare driver. SQLAlchemy's quoting also escapes `%`."""
    return '"' + name.replace('"', '""') + '"'


def join_identifiers(names: Iterable[str]) -> str:
    """Return `names` as a quoted, comma-separated list."""
    return ", ".join(map(quote_identifier, names))
