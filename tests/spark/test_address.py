"""What `--engine` may say. These run before the shared cluster starts."""

import json
import os

import pytest
from services import free_port

pytestmark = pytest.mark.xdist_group("spark")


@pytest.fixture
def ready(site):
    site.define(source="inbox/*.csv").deliver("a.csv", "k,v\n1,a\n2,b\n")
    return site


def test_pysparks_own_defaults_need_no_setting(spark_environment, ready):
    ran = ready.cli("run", "--engine", "spark", "--json")
    assert ran.returncode == 0, ran.stderr
    assert json.loads(ran.stdout)["feeds"][0]["deliveries"][0]["status"] == "loaded"
    assert ready.rows("k", "v", "_line") == [("1", "a", 2), ("2", "b", 3)]
    assert sorted(os.listdir(ready.folder)) == ["forebay.yaml", "inbox", "lake"]


def test_an_unknown_engine_is_a_wrong_command(ready):
    ran = ready.cli("run", "--engine", "sprak")
    assert ran.returncode == 2
    assert "found 'sprak'" in ran.stdout + ran.stderr


def test_without_java_the_message_says_what_to_install(spark_environment, ready, tmp_path):
    ran = ready.cli("run", "--engine", "local[1]", env={**os.environ, "JAVA_HOME": str(tmp_path)})
    assert ran.returncode == 2
    assert "needs Java 17" in ran.stdout + ran.stderr


def test_a_connect_server_that_is_down_is_a_fault_and_its_url_hides_secrets(
    spark_environment, ready
):
    ran = ready.cli("run", "--engine", f"sc://127.0.0.1:{free_port()}/;password=hunter2-hunter2")
    assert ran.returncode == 4
    assert "did not answer" in ran.stdout + ran.stderr
    assert "hunter2" not in ran.stdout + ran.stderr
