"""What `--engine` may say. Imports nothing heavy, so that an idle run can check it too."""

import re

from forebay.definition.secrets import conceal_passwords, scrub
from forebay.errors import UsageError

ANY_SPARK = "spark"
_URL = re.compile(r"(?:spark|sc|k8s)://.+|yarn|local(?:\[[^]]+]|-cluster\[[^]]+])?")


def spark_address(engine: object) -> object | None:
    """`ANY_SPARK`, a URL or a session. None for the embedded engine."""
    if is_from_pyspark(engine, "SparkSession"):
        return engine
    if not isinstance(engine, str):
        found = f"a {type(engine).__name__}"
    elif engine in ("embedded", ANY_SPARK):
        return ANY_SPARK if engine == ANY_SPARK else None
    elif url := next(filter(_URL.fullmatch, (engine, engine.removeprefix("spark:"))), None):
        return conceal_passwords(url)
    else:
        found = scrub(f"'{conceal_passwords(engine)}'")
    raise UsageError(
        "--engine: expected embedded, spark, a Spark master such as spark://HOST:7077 or local[4], "
        f"or a Spark Connect URL such as sc://HOST, found {found}."
    )


def is_from_pyspark(value: object, class_name: str) -> bool:
    """The classic and the Connect classes share their names, but not always a base."""
    return any(
        kind.__name__ == class_name and kind.__module__.startswith("pyspark.")
        for kind in type(value).__mro__
    )
