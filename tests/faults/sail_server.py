"""Run by Sail's own Python: answers each line of SQL with an Arrow file, or with an error."""

import json
import sys

import pyarrow as pa
from pysail.spark import SparkConnectServer
from pyspark.sql import SparkSession

server = SparkConnectServer(ip="127.0.0.1", port=0)
server.start()
spark = SparkSession.builder.remote(f"sc://127.0.0.1:{server.listening_address[1]}").getOrCreate()
spark.conf.set("spark.sql.session.timeZone", "UTC")
for line in sys.stdin:
    query, path = json.loads(line)
    try:
        rows = spark.sql(query).toArrow()
        with pa.ipc.new_file(path, rows.schema) as file:
            file.write(rows)
        print("null", flush=True)
    except Exception as error:
        print(json.dumps(str(error)), flush=True)
spark.stop()
server.stop()
