"""dlt copies a database's table to Delta. Usage: dlt_from_database.py URL TABLE FOLDER"""

import os
import sys
from pathlib import Path

os.environ.update(RUNTIME__DLTHUB_TELEMETRY="false", DO_NOT_TRACK="1")

import dlt
from dlt.sources.sql_database import sql_table

url, table, folder = sys.argv[1], sys.argv[2], Path(sys.argv[3]).absolute()
pipeline = dlt.pipeline(
    "race",
    pipelines_dir=str(folder / "pipelines"),
    destination=dlt.destinations.filesystem(str(folder)),
    dataset_name="out",
)
rows = sql_table(
    url.replace("postgresql://", "postgresql+psycopg2://"),
    table,
    backend="pyarrow",
    reflection_level="full_with_precision",
)
pipeline.run(rows, loader_file_format="parquet", table_format="delta")
