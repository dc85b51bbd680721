"""Publishes to MySQL and MariaDB with LOAD DATA, or with long INSERTs where that is off."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar, Self

lazy import polars as pl

from forebay.errors import SystemFault, UsageError
from forebay.sources.databases.warehouse import SwappingWarehouse
lazy from forebay.sources.databases.finite import require_finite

_ESCAPES = {"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r", "\0": "\\0"}
_LOCK_SECONDS = 24 * 3600


class VendorWarehouse(SwappingWarehouse):
    types: ClassVar[dict[str, str]] = {
        "string": "LONGTEXT",
        "label": "VARCHAR(255)",
        "int8": "TINYINT",
        "int16": "SMALLINT",
        "int32": "INT",
        "integer": "BIGINT",
        # Clients are shown only six digits of a FLOAT.
        "float32": "DOUBLE",
        "float": "DOUBLE",
        "decimal": "DECIMAL({},{})",
        "boolean": "BOOLEAN",
        "date": "DATE",
        "timestamp": "DATETIME(6)",
        "binary": "LONGBLOB",
    }
    longest_name = 64
    widen_column = "MODIFY COLUMN {name} {type}"

    def table_options(self) -> str:
        return "ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE utf8mb4_bin"

    def exists(self) -> bool:
        return bool(
            self.session.run(
                "SELECT 1 FROM information_schema.tables"
                " WHERE table_schema = coalesce(:schema, database()) AND table_name = :name",
                schema=self.parts[0] if len(self.parts) > 1 else None,
                name=self.parts[-1],
            )
        )

    @contextmanager
    def lock(self) -> Iterator[None]:
        name = self.own_name("lock")
        # Stricter levels lock gaps, on which feeds that share the marker table would deadlock.
        self.session.run("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
        if self.session.run("SELECT GET_LOCK(:name, :wait)", name=name, wait=_LOCK_SECONDS) != [
            (1,)
        ]:
            raise SystemFault(f"Another run is still publishing to {self.table}. Run again later.")
        try:
            yield
        finally:
            with suppress(*self.session.errors):
                self.session.connection.rollback()
                self.session.run("SELECT RELEASE_LOCK(:name)", name=name)

    def is_allowed(self, name: str) -> bool:
        return super().is_allowed(name) and name == name.rstrip() and max(name) <= "\uffff"

    def rename(self, moves: Sequence[tuple[Self, Self]]) -> None:
        self.define("RENAME TABLE " + ", ".join(f"{a.table} TO {b.table}" for a, b in moves))

    def insert(self, frames: Iterable[pl.DataFrame], columns: Sequence[str]) -> None:
        may_load = self.session.run("SELECT @@local_infile") == [(1,)]
        for frame in frames:
            require_finite(frame, columns, "MySQL")
            plain = pl.DataFrame([_plain(series) for series in frame])
            (self._load if may_load else self._send)(plain, columns)

    def _send(self, frame: pl.DataFrame, columns: Sequence[str]) -> None:
        into = f"INSERT INTO {self.table} ({self.listed(columns)})".replace("%", "%%")
        places = ", ".join(["%s"] * len(columns))
        self.session.connection.cursor().executemany(f"{into} VALUES ({places})", frame.rows())

    def _load(self, frame: pl.DataFrame, columns: Sequence[str]) -> None:
        targets = [self.column(name) for name in columns]
        decoded = []
        for n, series in enumerate(frame):
            if series.dtype == pl.Binary:
                decoded.append(f"{targets[n]} = UNHEX(@v{n})")
                targets[n] = f"@v{n}"
        with TemporaryDirectory(prefix="forebay-") as folder:
            file = Path(folder, "rows.tsv")
            pl.DataFrame([_escaped(series) for series in frame]).write_csv(
                file, include_header=False, separator="\t", quote_style="never", null_value="\\N"
            )
            self.session.run(
                f"LOAD DATA LOCAL INFILE :file INTO TABLE {self.table} CHARACTER SET utf8mb4"
                f" ({', '.join(targets)}) {'SET' if decoded else ''} {', '.join(decoded)}",
                file=str(file),
            )
        # With LOCAL, a value that does not fit is changed, and only a warning says so.
        for level, _, message in self.session.run("SHOW WARNINGS LIMIT 1"):
            raise UsageError(
                f"{self.table} cannot hold the rows as they are ({level}: {message}). "
                "Undo any change to its columns, or drop it so that the next run makes it again."
            )


def _plain(series: pl.Series) -> pl.Series:
    if series.dtype == pl.Datetime:
        return series.dt.to_string("%Y-%m-%d %H:%M:%S%.6f")
    if series.dtype == pl.Boolean:
        return series.cast(pl.Int8)
    return series.cast(pl.Float64) if series.dtype == pl.Float32 else series


def _escaped(series: pl.Series) -> pl.Series:
    if series.dtype == pl.Binary:
        return series.bin.encode("hex")
    return series.str.replace_many(_ESCAPES) if series.dtype == pl.String else series
