"""A Spark table, query or DataFrame as a side. Only opening one imports pyspark."""

import re
import uuid
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import cast

import polars as pl
import pyarrow as pa
from polars.exceptions import PanicException, PolarsError
lazy from pyspark.sql import DataFrame, SparkSession
lazy from pyspark.sql.pandas.types import to_arrow_type
lazy from pyspark.sql.types import ArrayType, DataType, MapType, StructField, StructType

from forebay.definition.format import Format
from forebay.engines.engine import Engine
from forebay.engines.spark_address import ANY_SPARK, is_from_pyspark, spark_address
from forebay.errors import UsageError
from forebay.reconcile.frames import StagedPiece, as_cells, fields_of
from forebay.reconcile.side import OpenSide, Side
from forebay.stores.store import Blob
lazy from forebay.engines.spark import SparkEngine
lazy from forebay.engines.spark_session import explained

_PREFIX = "spark:"
_URLS = ("spark://", "sc://")
_CLOCK = "HH:mm:ss.SSSSSS"
_EXACT_JSON = f"""map(
    'timestampFormat', "yyyy-MM-dd'T'{_CLOCK}XXX", 'timestampNTZFormat', "yyyy-MM-dd'T'{_CLOCK}",
    'timeZone', 'UTC', 'ignoreNullFields', 'false')"""
"""By default, the times beside a variant would be cut to milliseconds."""


def is_spark_side(side: Side) -> bool:
    if not isinstance(side.data, str):
        return is_from_pyspark(side.data, "DataFrame")
    return side.data.startswith((_PREFIX, *_URLS))


def engine_for(sides: Sequence[Side], engine: object) -> object:
    """Rows that are in Spark are compared there, so that they never pass through the driver."""
    in_spark = [side.data for side in sides if is_spark_side(side)]
    if not in_spark:
        return engine
    urls = [one for one in in_spark if isinstance(one, str) and one.startswith(_URLS)]
    named = {spark_address(one) for one in (engine, *urls)} - {None, ANY_SPARK}
    if len(named) > 1:
        raise UsageError(
            "The sides and --engine name different Spark clusters, and a comparison runs on one. "
            "Write one side to Parquet or Delta, and compare with that."
        )
    sessions = [one.sparkSession for one in in_spark if not isinstance(one, str)]
    return [*named, *sessions, ANY_SPARK][0]


def open_spark(
    side: Side, word: str, format: Format, engine: Engine, params: Mapping[str, str]
) -> OpenSide:
    """Spark computes the rows once and stages them, since a query may not give them twice alike."""
    spark = cast("SparkEngine", engine)
    with explained(f"Spark cannot read the {word}", UsageError):
        label, rows = _named_rows(side, word, spark.session, params)
        names = rows.columns
        rows = rows.toDF(*map(str, range(len(names))))
        rows = rows.selectExpr(*map(_comparable, rows.schema.fields))
        rows = rows.select(*(rows[one.name].cast(_nullable(one.dataType)) for one in rows.schema))
        schema = pa.schema(map(_arrow_field, rows.schema.fields, names, strict=True))
    no_rows = as_cells(pl.DataFrame(schema.empty_table()), format)
    save = partial(_save, spark.staging.new_marker(), engine.split_size, schema, format)
    pieces, start = [], 0
    for files in spark.over_partitions(f"Reading the {word} from Spark", rows, save):
        for blob, height in files:
            pieces.append(StagedPiece(blob, start))
            start += height
    return OpenSide(label, fields_of(names, no_rows), pieces, format)


def _named_rows(
    side: Side, word: str, session: SparkSession, params: Mapping[str, str]
) -> tuple[str, DataFrame]:
    data = side.data
    by_name = isinstance(data, str) and not data.startswith(_URLS)
    table = data.removeprefix(_PREFIX) if by_name else None
    stated = [one for one in (table, side.table, side.query) if one and one.strip()]
    if len(stated) != isinstance(data, str):
        raise UsageError(
            f"The {word} is in Spark, so give exactly one of: {_PREFIX}TABLE, --{word}-table, "
            f"--{word}-query, or in Python a DataFrame."
        )
    if not stated:
        return "a Spark DataFrame", data
    if stated[0] != side.query:
        return f"{stated[0]} in Spark", session.table(stated[0])
    # As a subquery, a statement such as DROP TABLE does not parse. Alone, Spark would run it.
    query = f"select * from (\n{stated[0].strip().rstrip(';')}\n)"
    return "a query in Spark", session.sql(query, dict(params))


def _comparable(column: StructField) -> str:
    """Equal variants can differ in their bytes, and Arrow gets no intervals of months."""
    name, kind = f"`{column.name}`", column.dataType
    if re.search("(^|[:<,])variant($|[>,])", kind.simpleString()):
        return f"to_json({name}, {_EXACT_JSON}) as {name}"
    if re.fullmatch("interval( (year|month).*)?", kind.simpleString()):
        return f"string({name}) as {name}"
    return name


def _nullable(kind: DataType) -> DataType:
    """Spark cannot send a null struct whose fields are said never to be null, as after a join."""
    if isinstance(kind, StructType):
        return StructType([StructField(one.name, _nullable(one.dataType)) for one in kind])
    if isinstance(kind, ArrayType):
        return ArrayType(_nullable(kind.elementType))
    return MapType(kind.keyType, _nullable(kind.valueType)) if isinstance(kind, MapType) else kind


def _arrow_field(column: StructField, name: str) -> pa.Field:
    try:
        field = pa.field(column.name, to_arrow_type(column.dataType, timezone="UTC"))
        pl.DataFrame(pa.schema([field]).empty_table())
    except ValueError, TypeError, PolarsError, PanicException:
        raise UsageError(
            f"The column '{name}' has the type {column.dataType.simpleString()}, which cannot be "
            "compared. Cast it, or leave it out of the query."
        ) from None
    return field


def _save(
    marker: Blob, size: int, schema: pa.Schema, format: Format, batches: Iterator[pa.RecordBatch]
) -> list[tuple[Blob, int]]:
    """Each attempt writes files of its own, and only those of the one that Spark keeps are read."""
    marker.read()  # fails where an executor would otherwise write to a disk that only it has
    files = []
    for table in _tables(batches, size):
        blob = Blob(marker.store, f"{marker.key}-{uuid.uuid4().hex}")
        # Times come in the session's zone, whose name Polars may not know.
        cells = as_cells(pl.DataFrame(table.cast(schema)), format)
        data = cells.write_ipc_stream(None, compression="lz4")
        blob.store.put(blob.key, data.getbuffer())
        files.append((blob, table.num_rows))
    return files


def _tables(batches: Iterator[pa.RecordBatch], size: int) -> Iterator[pa.Table]:
    waiting, held = [], 0
    for batch in batches:
        waiting.append(batch)
        held += batch.nbytes
        if held >= size:
            yield pa.Table.from_batches(waiting)
            waiting, held = [], 0
    if waiting:
        yield pa.Table.from_batches(waiting)
