"""Finds or starts the Spark session for an address.

A session that was there before is only used. One that starts here serves every later command of
the process, since starting takes many seconds, and stops when the process ends.
"""

import atexit
import logging
import os
import re
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import cast

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException, PySparkRuntimeError
from pyspark.sql import SparkSession

from forebay.definition.secrets import conceal_passwords, scrub
from forebay.engines.spark_address import ANY_SPARK
from forebay.errors import ForebayError, SystemFault, UsageError, needs_extra

_OWN_SETTINGS = {
    "spark.ui.showConsoleProgress": "false",
    # Forebay has sized its partitions already, and adapting costs two more jobs for each stage.
    "spark.sql.adaptive.enabled": "false",
}
_TRIES_TO_CONNECT = 4
_LONGEST_CAUSE = 600
_starting = threading.Lock()
_connections: dict[str, SparkSession] = {}

# No pandas frame is ever made here.
warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")


def session_at(address: object) -> SparkSession:
    """`address` is as `spark_address` gives it."""
    if not isinstance(address, str):
        return cast(SparkSession, address)
    with _starting, explained("Spark could not be reached"):
        if address.startswith("sc://"):
            return _connected(address)
        active = _active()
        if active is None:
            remote = conceal_passwords(os.environ.get("SPARK_REMOTE", ""))
            if address == ANY_SPARK and remote.startswith("sc://"):
                return _connected(remote)
            return _start(None if address == ANY_SPARK else address)
        if address not in (ANY_SPARK, master_of(active)):
            raise UsageError(
                f"--engine: this process has a Spark session on {master_of(active) or 'Connect'}, "
                f"and cannot start another on {address}. Stop that session, or say `spark`."
            )
        return active


def master_of(session: SparkSession) -> str | None:
    """None through Spark Connect."""
    return session.sparkContext.master if isinstance(session, SparkSession) else None


def runs_here(session: SparkSession) -> bool:
    """Whether the executors are known to be on this machine."""
    return (master_of(session) or "").startswith("local")


@contextmanager
def explained(what: str, kind: type[ForebayError] = SystemFault) -> Iterator[None]:
    """Turns Spark's exceptions into one line, without the JVM's trace."""
    try:
        yield
    except (PySparkException, Py4JError) as error:
        logging.getLogger("forebay").debug("Spark failed", exc_info=True)
        text = str(error).partition("JVM stacktrace:")[0]
        if unfit := re.search(r"ImportError: (Spark's executors run .*)", text):
            raise UsageError(scrub(unfit[1])) from None
        lines = [line for line in text.splitlines() if line.strip() and not line[0].isspace()]
        # A Python traceback ends with its cause. Any other text starts with it.
        cause = lines[-1:] if "Traceback (most recent" in text else lines[:2]
        raise kind(f"{what}: {scrub(' '.join(cause))[:_LONGEST_CAUSE]}") from None


def _active() -> SparkSession | None:
    with suppress(PySparkRuntimeError):
        return SparkSession.active()
    return None


def _start(master: str | None) -> SparkSession:
    builder = SparkSession.builder.appName("forebay").config(map=dict(_OWN_SETTINGS))
    try:
        with _stdout_to_stderr():
            session = (builder.master(master) if master else builder).getOrCreate()
    except PySparkRuntimeError as error:
        if error.getCondition() != "JAVA_GATEWAY_EXITED":
            raise
        raise UsageError(
            "Spark did not start, and its own message is above. It needs Java 17 or newer, on the "
            "PATH or in JAVA_HOME."
        ) from None
    if runs_here(session) and "PYSPARK_PYTHON" not in os.environ:
        session.sparkContext.pythonExec = sys.executable  # `python3` may be another installation
    atexit.register(session.stop)
    return session


def _connected(url: str) -> SparkSession:
    """A server closes a session that has been idle for an hour."""
    if url in _connections:
        with suppress(PySparkException):
            _connections[url].conf.get("spark.sql.session.timeZone")
            return _connections[url]
    _connections[url] = _connect(url)
    return _connections[url]


def _connect(url: str) -> SparkSession:
    """Not through the usual builder, which would switch the whole process to Connect."""
    with needs_extra("spark"):
        import grpc  # noqa: F401
        from pyspark.sql.connect.client.retries import DefaultPolicy
        from pyspark.sql.connect.session import SparkSession as ConnectSession

    # The client needs an active session to take a checkpoint, and this makes one.
    session = ConnectSession.builder.remote(url).create()
    # The client's own patience would hide a mistyped address for ten minutes.
    patient = session.client.get_retry_policies()
    session.client.set_retry_policies([DefaultPolicy(max_retries=_TRIES_TO_CONNECT)])
    try:
        logging.getLogger("forebay").debug("Connected to Spark %s", session.version)
    except PySparkException as error:
        logging.getLogger("forebay").debug("Spark Connect failed", exc_info=True)
        session.client.close()
        cause = re.search(r'details = "(.*)"', f"{error} {error.__cause__}")
        raise SystemFault(
            scrub(f"Spark Connect at {url} did not answer: {cause[1] if cause else error}")
        ) from None
    session.client.set_retry_policies(patient)
    atexit.register(session.stop)
    return cast(SparkSession, session)


@contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """The JVM inherits this, so nothing that it ever prints can get among the results."""
    sys.stdout.flush()
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)
