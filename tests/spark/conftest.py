"""One cluster of two executor processes, reached both directly and through Spark Connect."""

import importlib.util
import os
import sys
from pathlib import Path

import pytest
from services import free_port, missing, program


@pytest.fixture(scope="package")
def spark_environment():
    """For any Spark that a test starts: loopback only, and no web page."""
    if importlib.util.find_spec("pyspark") is None:
        missing("pyspark")
    program("java", Path(os.environ.get("JAVA_HOME", ""), "bin"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_SUBMIT_ARGS", "--conf spark.ui.enabled=false pyspark-shell")
        for name in ("SPARK_REMOTE", "PYSPARK_PYTHON"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="package")
def spark(spark_environment, tmp_path_factory):
    """A session with Spark's defaults, as a user would bring it."""
    import pyspark
    from pyspark.sql import SparkSession

    home = tmp_path_factory.mktemp("spark")  # the cluster's workers write below SPARK_HOME
    for name in ("bin", "jars", "python"):
        (home / name).symlink_to(Path(pyspark.__file__).with_name(name))
    (home / "RELEASE").touch()
    quick_start = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.extraJavaOptions": quick_start,
        "spark.executor.extraJavaOptions": quick_start,
        "spark.scheduler.minRegisteredResourcesRatio": "1",
        "spark.cores.max": "2",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.warehouse.dir": str(home / "warehouse"),
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": str(free_port()),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_HOME", str(home))
        patch.setenv("SPARK_SCALA_VERSION", "2.13")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        builder = SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings)
        session = builder.getOrCreate()
    yield session
    session.stop()


@pytest.fixture(scope="package")
def connect(spark):
    """The same cluster's Spark Connect URL."""
    return f"sc://127.0.0.1:{spark.conf.get('spark.connect.grpc.binding.port')}"
