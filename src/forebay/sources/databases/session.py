"""One connection to a database, and what every vendor's has in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, ClassVar

lazy from sqlalchemy import URL, create_engine

from forebay.definition.secrets import scrub
from forebay.errors import ForebayError, SystemFault, UsageError
from forebay.sources.databases.statements import name_parts, value_names, with_placeholders

CONNECT_SECONDS = 20


@dataclass(frozen=True)
class Query:
    sql: str
    values: Mapping[str, object] = field(default_factory=dict)
    """What each `:name` stands for."""


class Session(ABC):
    """Nothing is kept unless it is committed."""

    vendor: ClassVar[str]
    driver: ClassVar[str]
    """As a SQLAlchemy URL spells it."""
    quotes: ClassVar[str] = '""'
    placeholder: ClassVar[str] = "?"
    errors: ClassVar[tuple[type[Exception], ...]]

    def __init__(self, url: URL, *, writable: bool) -> None:
        self.url = url.set(drivername=self.driver)
        self.writable = writable
        self.place = scrub(url.set(query={}).render_as_string(hide_password=True))
        with self.explained():
            self.connection: Any = self.connect()

    @abstractmethod
    def connect(self) -> Any:
        """A new connection of the driver's, read-only unless `writable`."""

    @abstractmethod
    def is_passing(self, error: Exception) -> bool:
        """Whether running again may help."""

    def connect_arguments(self) -> tuple[list[Any], dict[str, Any]]:
        """What SQLAlchemy would give the driver for this URL."""
        positional, named = create_engine(self.url).dialect.create_connect_args(self.url)
        return list(positional), dict(named)

    def close(self) -> None:
        with suppress(*self.errors):
            self.connection.close()

    def failure(self, error: Exception) -> ForebayError:
        said = scrub(" ".join(self.message(error).split())).rstrip(".")
        if self.is_passing(error):
            return SystemFault(
                f"The database {self.place} failed: {said}. "
                "Check that it is up and can be reached, then run again."
            )
        return UsageError(
            f"The database {self.place} refused: {said}. "
            "Check the URL, the user's rights, and the table or query."
        )

    def message(self, error: Exception) -> str:
        return str(error)

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turns the driver's errors into Forebay's. The original may hold a secret: it is cut."""
        try:
            yield
        except self.errors as error:
            raise self.failure(error) from None

    def quote(self, *parts: str) -> str:
        start, end = self.quotes[0], self.quotes[1]
        return ".".join(start + part.replace(end, end * 2) + end for part in parts)

    def bound(self, query: Query) -> list[object]:
        """The value of each `:name`, in order."""
        names = value_names(query.sql, self.vendor)
        for name in names:
            if name not in query.values:
                known = ", ".join(f":{one}" for one in query.values) or "none"
                raise UsageError(
                    f"The query uses :{name}, which has no value (known: {known}). "
                    f"Declare '{name}' under 'params'."
                )
        return [query.values[name] for name in names]

    def execute(self, query: Query, cursor: Any = None) -> Any:
        """The driver's cursor, at the start of the result."""
        values = self.bound(query)
        percent = "%%" if values and self.placeholder == "%s" else "%"
        sql = with_placeholders(query.sql, self.vendor, self.placeholder.format, percent=percent)
        cursor = cursor or self.connection.cursor()
        cursor.execute(*((sql, values) if values else (sql,)))
        return cursor

    def run(self, sql: str, /, **values: object) -> list[tuple[Any, ...]]:
        """The rows of a small statement, if it gives any."""
        cursor = self.execute(Query(sql, values))
        rows = [tuple(row) for row in cursor.fetchall()] if cursor.description else []
        cursor.close()
        return rows

    def folded(self, part: str) -> str:
        """What the database makes of a name that has no quotes."""
        return part

    def find_table(self, table: str) -> tuple[str, ...]:
        """A table's parts: as typed if there is such a table, else as SQL would read them."""
        parts = name_parts(table)
        refusals = []
        for reading in dict.fromkeys([parts, tuple(map(self.folded, parts)), (table,)]):
            try:
                self.run(f"SELECT 1 FROM {self.quote(*reading)} WHERE 1 = 0")
            except self.errors as error:
                if self.is_passing(error):
                    raise
                refusals.append(error)
                self.connection.rollback()
            else:
                return reading
        raise refusals[0]

    def partitions(self, schema: str | None = None) -> set[str]:
        """The tables that only hold a share of another table's rows."""
        return set()

    def look_back(self, mark: object) -> object:
        """The least value that a row which is later than the mark may have."""
        return mark

    def not_earlier(self, column: str, placeholder: str) -> str:
        """Of the rows that `look_back` reaches, a condition for those that the mark leaves."""
        return f"{column} >= {placeholder}"

    def advanced(self, mark: object, greatest: object) -> object:
        """The next mark. It never goes back, or rows of older extracts would come again."""
        return mark if greatest is None else greatest

    def at_least(self, column: str, placeholder: str, value: object) -> str:
        """A condition that agrees with `greatest`."""
        return f"{column} >= {placeholder}"

    def greatest(self, column: str, rows: Query) -> object:
        """A column's greatest value, in a form that the database reads back as no greater."""
        return self.one_value(f"max({column})", rows)

    def one_value(self, aggregate: str, rows: Query) -> object:
        return self.run(f"SELECT {aggregate} FROM ({rows.sql}\n) q", **rows.values)[0][0]

    def selecting(self, sql: str) -> str:
        """A user's query in a form that can only read."""
        return sql
