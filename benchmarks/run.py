"""Forebay's benchmarks. Every result is checked, and only ratios from one run count."""

import argparse
from functools import partial

import history
import loading
import race
import sources
import spark_history
import workloads
import years
from race import JOBS

# The fastest tool at each job, and for history also the other one that comes close.
TOOLS = {
    "append": ["floe"],
    "small-files": ["floe"],
    "history-first": ["floe", "dbt"],
    "history-next": ["dbt"],
    "compare": ["diffly"],
}


def peers(rows: int, runs: int) -> None:
    race.report(list(JOBS), workloads.CUSTOMERS, rows, runs)


def tools(rows: int, runs: int, shapes: tuple[str, ...] = ("customers",)) -> None:
    for shape in shapes:
        for job, names in TOOLS.items():
            if "churn" not in shape or job in ("history-next", "compare"):
                race.report([job], workloads.SHAPES[shape], rows, runs, names)


BENCHMARKS = {
    "peers": peers,
    "tools": tools,
    "shapes": partial(tools, shapes=tuple(workloads.SHAPES)[1:]),
    "days": history.days,
    "changes": history.changes,
    "formats": loading.formats,
    "start-up": loading.start_up,
    "api": loading.api,
    "comparing": loading.comparing,
    "memory": loading.memory,
    "spark": spark_history.race,
    "years": years.years,
    "postgres": sources.postgres,
    "tables": sources.tables,
    "idle-bucket": sources.idle_bucket,
    "stores": sources.stores,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(BENCHMARKS)}; default: all")
    parser.add_argument(
        "--rows", type=int, default=3_000_000, help="the usual size; others scale with it"
    )
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    if unknown := set(args.names) - BENCHMARKS.keys():
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    for name in args.names or BENCHMARKS:
        print(f"# {name}", flush=True)
        BENCHMARKS[name](args.rows, args.runs)


if __name__ == "__main__":
    main()
