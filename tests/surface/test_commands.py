import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import suppress

import polars as pl
import pytest
from support import COMMAND

import forebay


def test_run_tells_what_happened_and_what_to_do(shop, cli):
    said = cli("run")
    assert (said.code, said.err) == (1, "")
    assert said.out.startswith("t: 2 loaded, 1 quarantined\n")
    assert "Keys: 4 new, 1 changed, 1 deleted, 1 unchanged" in said.out
    assert cli(re.search(r"forebay (release \S+ \S+)", said.out)[1]).code == 0
    assert cli("run") == (0, "t: nothing new\n", "")


@pytest.mark.parametrize(
    "line",
    [
        "--project project --param zone=a --json run",
        "--project=project/forebay.yaml run --json --param zone=a",
        "run t -v --param zone=a --json --project project",
    ],
)
def test_shared_options_stand_on_either_side(site, cli, monkeypatch, line):
    site.define(source="inbox/${zone}/*.csv").deliver("a/one.csv", "x\n1\n")
    monkeypatch.chdir(site.folder.parent)
    assert cli(line).json["feeds"][0]["deliveries"][0]["name"] == "zone=a/one.csv"


@pytest.mark.parametrize(
    "line",
    [
        "status --project shut/forebay.yaml",
        "run",
        "compare sqlite:///shut/a.db inbox/a.csv --source-table t",
    ],
)
def test_a_file_in_a_shut_folder_is_not_called_missing(site, line):
    site.define(source="inbox/*", contract={"like": "shut/a.csv"}).deliver("a.csv", "x\n1\n")
    (site.folder / "shut").mkdir(mode=0)
    bound = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.getuid() == 0)
    said = subprocess.run(
        [*bound, COMMAND, *line.split()], cwd=site.folder, capture_output=True, text=True
    )
    assert "Permission denied" in said.stdout + said.stderr


def test_suggested_commands_reach_the_same_project(shop, cli, monkeypatch):
    monkeypatch.chdir(shop.folder.parent)
    suggested = re.search(r"forebay (retract [^#]+)", cli("run --project project").out)[1]
    assert cli(suggested).code == 0
    assert shop.statuses()[-1][1] == "retracted"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("rnu", "Did you mean 'run'?"),
        ("run --dat 2026-01-01", "--date"),
        ("run --date yesterday", "expected a date"),
        ("run --jobs many", "--jobs"),
        ("run --memory lots", "expected a size"),
        ("run --engine steam", "steam"),
        ("run --param env", "NAME=VALUE"),
        ("run tt", "Did you mean 't'?"),
        ("run --project nowhere.yaml", "nowhere.yaml"),
        ("show", "FEED"),
        ("show t", "no table yet"),
        ("show t --out rows.txt", ".parquet"),
        ("release t nothing.csv", "no delivery"),
        ("report --out inbox", "folder"),
        ("report --out forebay.yaml/page.html", "cannot write"),
        ("demo forebay.yaml/demo", "Cannot make"),
        ("show t --limit 99999999999999999999", "--limit"),
        ("init inbox", "--force"),
        ("inspect inbox --format header", "KEY=VALUE"),
    ],
)
def test_a_wrong_command_ends_with_2_and_says_why(shop, cli, line, expected):
    said = cli(line)
    assert said.code == 2
    assert expected in said.err
    assert "Traceback" not in said.err
    assert expected in str(cli(f"{line} --json").json)


def test_json_stays_json_when_one_feed_fails(site, cli):
    feeds = {"t": {"source": "inbox/*.csv"}, "u": {"source": "x.csv", "contract": {"file": "no"}}}
    site.define({"feeds": feeds}).deliver("a.csv", "x\n1\n")
    said = cli("run --json")
    good, bad = said.json["feeds"]
    assert (said.code, good["deliveries"][0]["status"]) == (2, "loaded")
    assert bad["error"] in said.err


def test_rejects_lists_each_fault(shop, cli):
    shop.run()
    (fault,) = cli("rejects t --json").json
    assert [fault[name] for name in ("name", "line", "column", "value")] == [
        "c_2026-01-07.csv",
        3,
        "due",
        "plenty",
    ]
    assert fault["reason"] in cli("rejects t").out
    assert cli("rejects t c_2026-01-05.csv --json").json == []


def test_show_gives_now_then_and_a_timeline(shop, cli):
    shop.run()

    def cities(options):
        return [row["city"] for row in cli(f"show t --json {options}").json]

    assert sorted(cities("")) == ["Graz", "Lyon", "York"]
    assert sorted(cities("--as-of 2026-01-05")) == ["Cork", "Graz", "Leeds"]
    assert cities("--key 1") == ["Leeds", "York"]
    assert cities("--key 99") == cities("--limit 0") == []
    assert len(cities("--limit 2")) == 2


def test_a_key_may_have_several_parts_and_commas(site, cli):
    site.define(source="inbox/*.csv", mode="upsert", key=["a", "b"])
    site.deliver("k.csv", 'a,b,n\n"x,y",1,first\nx,,second\n')
    site.run()
    for key, expected in [("'\"x,y\",1'", "first"), ("x,y --key 1", "first"), ("x,", "second")]:
        assert [row["n"] for row in cli(f"show t --json --key {key}").json] == [expected]


def test_long_lists_are_summarised(site, cli):
    site.define(source="inbox/*.csv", columns={"x": "integer"})
    for number in range(60):
        site.deliver(f"{number:02}.csv", f"{'x' if number % 2 else 'y'}\n{number}\n")
    said = cli("run").out
    assert said.count("\n") < 35
    assert "00.csv and 29 more are in quarantine" in said
    assert len(set(re.findall(r"\d\d\.csv", cli("status --all").out))) == 60
    assert "20 of 30 rows" in cli("show t").out


def test_users_text_cannot_steer_the_terminal(site, cli):
    site.define(source="inbox/*.csv")
    site.deliver("[red]a.csv", 'n,m\n"\x1b]0;x\x07\nnext\u202e",1\n漢字,2\n')
    said = cli("run").out + cli("show t").out
    assert not set(said) & set("\x1b\x07\u202e")
    assert "[red]a.csv" in said
    assert r"\x1b]0;x\x07\nnext\u202e" in said


def test_secrets_stay_out_of_every_view(site, cli, monkeypatch):
    secret = "correct-horse-battery"
    monkeypatch.setenv("WORD", secret)
    site.define({"params": {"word": "${env:WORD}"}}, source="inbox/*", columns={"x": "integer"})
    site.deliver(f"{secret}.csv", f"x\n{'.' * 35}{secret}\n")
    lines = ["run -v", "run --json", "rejects t", "rejects t --json", f"run {secret} -v", "report"]
    said = "".join(one.out + one.err for one in map(cli, lines))
    said += (site.folder / "report.html").read_text() + site.project.status()._repr_html_()
    assert "***.csv" in said
    assert "correct-h" not in said


def test_a_notebook_gets_a_table_of_text(site):
    site.define(source="inbox/*.csv").deliver("<b>.csv", "x\n1\n")
    page = site.run()._repr_html_()
    assert "<td>&lt;b&gt;.csv</td><td>loaded</td><td>1</td>" in page


def test_verbose_logs_the_steps(shop, cli):
    said = cli("run --verbose --json")
    assert re.search(r"DEBUG t: .*: (\d+) of \1", said.err)
    assert said.json["feeds"][0]["feed"] == "t"


def test_an_unexpected_failure_shows_its_traceback_only_on_request(shop, cli, monkeypatch):
    monkeypatch.setattr(forebay.Project, "status", lambda *_: 1 / 0)
    assert cli("status").code == 4
    assert "Traceback" not in cli("status").err
    assert "Traceback" in cli("status --verbose").err


@pytest.mark.parametrize("words", ["--help", "--version", "status", "run"])
def test_idle_commands_load_no_heavy_library(shop, words):
    shop.run()
    timed = shop.cli(words, env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    loaded = set(re.findall(r"\| +(\w+)$", timed.stderr, re.M))
    assert timed.stdout
    assert "typer" in loaded
    assert not loaded & {"rich", "jinja2", "polars", "pyarrow", "sqlalchemy", "obstore"}
    assert ("pydantic" in loaded) == (words[0] != "-")


def test_a_closed_pipe_is_quiet_and_keeps_the_exit_code(shop):
    shop.run()
    for words, code in [(["run"], 1), (["show", "t", "--json"], 0)]:
        reader, writer = os.pipe()
        os.close(reader)
        done = subprocess.run([COMMAND, *words], cwd=shop.folder, stdout=writer, stderr=-1)
        os.close(writer)
        assert (done.returncode, done.stderr) == (code, b"")


def test_ctrl_c_ends_a_wait_cleanly(site):
    site.define(source="inbox/*.csv", wait={"timeout": "20s", "sleep": "20s"})
    for jobs in ("1", "2"):
        command = [COMMAND, "run", "--jobs", jobs]
        with subprocess.Popen(command, cwd=site.folder, stderr=-1, text=True) as process:
            assert "aiting" in process.stderr.readline()
            process.send_signal(signal.SIGINT)
            assert process.wait(10) == 130
            assert process.stderr.read().startswith("Interrupted.")


def test_ctrl_c_lets_an_import_finish(site):
    site.define(source="inbox/*.csv", wait={"timeout": "20s", "sleep": "20s"})
    script = """
import signal, sys
from forebay.cli.main import main

class Interrupter:
    def find_spec(self, name, *_):
        if name == "forebay.project":
            signal.raise_signal(signal.SIGINT)
            print("went on", flush=True)

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Interrupter())
main()
"""
    command = [sys.executable, "-c", script, "run"]
    done = subprocess.run(command, cwd=site.folder, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (130, "went on\n")
    assert "Interrupted." in done.stderr


@pytest.mark.parametrize("answer", ["raise RuntimeError", "pass"])
def test_ctrl_c_ends_the_command_whatever_a_library_makes_of_it(site, answer):
    site.define(source="inbox/*.csv", wait={"timeout": "20s", "sleep": "20s"})
    script = f"""
import signal
from forebay import Project
from forebay.cli.main import main

def load(*words, real=Project.load, **keys):
    try:
        signal.raise_signal(signal.SIGINT)
    except KeyboardInterrupt:
        {answer}
    return real(*words, **keys)

signal.signal(signal.SIGINT, signal.default_int_handler)
Project.load = load
main()
"""
    command = [sys.executable, "-c", script, "run"]
    done = subprocess.run(command, cwd=site.folder, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (130, "")
    assert "RuntimeError" not in done.stderr


def on_a_terminal(command, folder, **env):
    ours, theirs = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **env}
    with subprocess.Popen(command, cwd=folder, stdout=theirs, stderr=theirs, env=env):
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while more := os.read(ours, 4096):
                shown += more
    os.close(ours)
    return shown.decode()


def test_colour_is_for_terminals_that_want_it(shop):
    shop.run()
    assert "\x1b[31mquarantined" in on_a_terminal([COMMAND, "status"], shop.folder)
    assert "\x1b" not in on_a_terminal([COMMAND, "status"], shop.folder, NO_COLOR="1")


def test_slow_work_shows_a_bar_on_a_terminal_only(tmp_path):
    script = """
import time
from forebay.cli.progress import progress_bars
with progress_bars() as progress:
    time.sleep(0.4)
    progress("[/t]: reading", 1, 2)
"""
    command = [sys.executable, "-c", script]
    assert re.search(r"\[/t]: reading.*1/2", on_a_terminal(command, tmp_path))
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""


def test_feed_names_complete(site):
    site.define({"feeds": {name: {"source": "x.csv"} for name in ("orders", "stock")}})
    asked = {"_FOREBAY_COMPLETE": "complete_bash", "COMP_WORDS": "forebay run o", "COMP_CWORD": "2"}
    assert site.cli(env={**os.environ, **asked}).stdout.split() == ["orders"]


def test_a_plan_names_the_run_that_it_planned(site):
    site.define(source="inbox/a.csv").deliver("a.csv", "n\n1\n")
    assert "forebay run t --date=2026-01-02" in site.cli("plan", "t", "--date", "2026-01-02").stdout


def test_a_damaged_ledger_hides_no_other_feeds_status(site):
    site.define({"feeds": {name: {"source": "inbox/a.csv"} for name in "ab"}})
    site.deliver("a.csv", "n\n1\n")
    site.run()
    next(site.lake.glob("ledger/a/*.json")).write_text("{")
    damaged, sound = site.project.status().feeds
    assert (damaged.exit_code, len(sound.deliveries)) == (4, 1)


def test_a_binary_key_is_found_as_it_is_shown(site):
    site.define(source="inbox/{date}.parquet", mode="history", key="k")
    site.deliver("2026-01-01.parquet", pl.DataFrame({"other": [1]}))
    site.run()
    assert site.project.show("t", key="0xff00").is_empty()
    site.deliver("2026-01-01.parquet", pl.DataFrame({"k": [b"\xff\x00", b"a"]}))
    site.run()
    assert site.project.show("t", key="0xff00")["k"].to_list() == [b"\xff\x00"]
