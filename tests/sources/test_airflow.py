"""The example DAG, under real Airflow in an environment of its own."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from services import PREFIX, program
from support import COMMAND

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "airflow"

# `dag.test()` ends with exit code 0 whatever happens, so the states are written down.
DRIVER = """
import json, sys
from datetime import UTC, datetime
from airflow.utils.db import initdb
initdb()
from forebay_dag import forebay_orders
run = forebay_orders().test(logical_date=datetime(2026, 1, 2, tzinfo=UTC))
states = {one.task_id: [one.state, one.try_number] for one in run.get_task_instances()}
json.dump(states, open(sys.argv[1], "w"))
"""


def test_the_dag_loads_each_regions_logical_date(site, tmp_path):
    python = Path(program("airflow", PREFIX / "airflow/bin")).resolve().with_name("python")
    dags = shutil.copytree(EXAMPLE, tmp_path / "dags")
    shutil.copy(EXAMPLE / "forebay.yaml", site.folder)
    site.deliver("north/orders_2026-01-01.csv", "id,amount\n1,1.00\n")
    site.deliver("north/orders_2026-01-02.csv", "id,amount\n2,2.00\n")
    site.deliver("south/orders_2026-01-02.csv", "id,amount\n3,three\n")
    env = {
        "AIRFLOW_HOME": str(tmp_path / "home"),
        "AIRFLOW__CORE__DAGS_FOLDER": str(dags),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "SCARF_ANALYTICS": "false",
        "FOREBAY_COMMAND": COMMAND,
        "FOREBAY_PROJECT": str(site.folder / "forebay.yaml"),
    }
    command = [python, "-c", DRIVER, tmp_path / "states.json"]
    done = subprocess.run(command, cwd=dags, env=os.environ | env, capture_output=True, timeout=300)
    log = (done.stdout + done.stderr).decode()[-5000:]
    assert done.returncode == 0, log
    states = json.loads((tmp_path / "states.json").read_text())
    assert states == {"load_north": ["success", 1], "load_south": ["failed", 1]}, log
    assert site.statuses("orders") == [
        ("region=north/orders_2026-01-02.csv", "loaded"),
        ("region=south/orders_2026-01-02.csv", "quarantined"),
    ]
    assert site.rows("id", feed="orders") == [(2,)]
