"""Runs one Forebay project for each region, for the run's logical date. Needs Airflow 3.

Forebay lives in an environment of its own, so the two share no libraries. FOREBAY_COMMAND is the
path of its `forebay` program, and FOREBAY_PROJECT that of the project file.
"""

import json
import os
import subprocess
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path

from airflow.sdk import dag, task
from airflow.sdk.exceptions import AirflowFailException

COMMAND = os.environ.get("FOREBAY_COMMAND", "forebay")
PROJECT = os.environ.get("FOREBAY_PROJECT", str(Path(__file__).with_name("forebay.yaml")))
REGIONS = ["north", "south"]
NEEDS_A_PERSON = {1: "a delivery is in quarantine", 2: "the command or the project file is wrong"}


@task(retries=2, retry_delay=timedelta(minutes=10))
def load(region, dag_run=None):
    """Returns how many deliveries ended in each status."""
    # A run that is triggered by hand may have no logical date.
    date = (dag_run.logical_date or dag_run.run_after).date().isoformat()
    words = ["run", "--project", PROJECT, "--date", date, "--param", f"region={region}", "--json"]
    done = subprocess.run([COMMAND, *words], stdout=subprocess.PIPE, text=True)
    print(done.stdout)
    if done.returncode in NEEDS_A_PERSON:
        raise AirflowFailException(f"Not retried, since {NEEDS_A_PERSON[done.returncode]}.")
    done.check_returncode()  # a late file or a system fault, which a retry may mend
    feeds = json.loads(done.stdout)["feeds"]
    return dict(Counter(one["status"] for feed in feeds for one in feed["deliveries"]))


@dag(schedule="@daily", start_date=datetime(2026, 1, 1, tzinfo=UTC), catchup=False)
def forebay_orders():
    for region in REGIONS:
        load.override(task_id=f"load_{region}")(region)


forebay_orders()
