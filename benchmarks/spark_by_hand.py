"""A daily SCD2 job on Parquet, as a data engineer writes it in PySpark today.

It is tuned: a stated schema, one join, and closed versions in a folder that is only appended to.
Unlike Forebay it keeps no raw copy, checks no value or key, and commits nothing atomically.
"""

from pathlib import Path

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

SPARK_TYPES = {"integer": "long", "float": "double"}


def load_day(
    spark: SparkSession, table: Path, file: Path, day: str, columns: dict[str, str], key: list[str]
) -> None:
    schema = ", ".join(f"`{name}` {SPARK_TYPES.get(kind, kind)}" for name, kind in columns.items())
    rows = spark.read.csv(str(file), schema, header=True, escape='"', mode="FAILFAST")
    others = [name for name in columns if name not in key]
    when = F.lit(day).cast("timestamp")
    new = rows.withColumns({"digest": F.xxhash64(*others), "valid_from": when})
    target = str(table / "current" / day)
    if not table.exists():
        new.write.parquet(target)
        return
    old = spark.read.parquet(str(max((table / "current").iterdir())))
    both = old.select(*key, F.struct("*").alias("old")).join(
        new.select(*key, F.struct("*").alias("new")), key, "full"
    )
    same = F.col("old.digest").eqNullSafe(F.col("new.digest"))
    # One pass writes both outcomes, so that the join is neither cached nor made twice.
    versions = both.select(
        F.inline(
            F.array(
                F.struct(
                    F.when(same, F.col("old")).otherwise(F.col("new")).alias("row"),
                    F.lit(False).alias("closed"),
                ),
                F.struct(F.when(~same, F.col("old")).alias("row"), F.lit(True).alias("closed")),
            )
        )
    ).where(F.col("row").isNotNull())
    ended = versions.select("row.*", F.when(F.col("closed"), when).alias("valid_to"), "closed")
    ended.write.partitionBy("closed").parquet(str(table / "next"))
    (table / "closed").mkdir(exist_ok=True)
    (table / "next/closed=false").rename(target)
    (table / "next/closed=true").rename(table / "closed" / day)


def count_versions(spark: SparkSession, table: Path) -> int:
    folders = [max((table / "current").iterdir()), *table.glob("closed/*")]
    return spark.read.parquet(*map(str, folders)).count()
