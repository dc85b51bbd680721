"""`wait`, `fallback` and the failure hook."""

import json
import os
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from services import free_port

DAY = "2026-01-02"
ONCE = {"timeout": "0s"}
PATIENT = {"timeout": "60s", "sleep": "50ms"}


def outcome(site, **options):
    result = site.run(**options)
    return result.exit_code, result.feeds[0].error


@contextmanager
def meanwhile(action):
    timer = threading.Timer(0.2, action)
    timer.start()
    yield
    timer.join()


def test_waits_for_a_file_that_is_new(site):
    site.define(source="inbox/*.csv", wait=PATIENT)
    with meanwhile(lambda: site.deliver("a.csv", "n\n1\n")):
        assert outcome(site) == (0, None)
    code, error = outcome(site.define(source="inbox/*.csv", wait={"timeout": "0.00:00:00.2"}))
    assert code == 3 and "timed out after 0.2s" in error and "no new file" in error
    assert site.project.plan().exit_code == 0
    assert site.rows("n") == [("1",)]


@pytest.mark.parametrize("source", ["inbox/c_{date}.csv", "inbox/*.csv"])
def test_a_loaded_date_does_not_wait_again(site, source):
    site.define(source=source, wait=ONCE)
    path = site.deliver(f"c_{DAY}.csv", "n\n1\n")
    assert outcome(site, date=DAY) == outcome(site, date=DAY) == (0, None)
    assert outcome(site, date="2026-01-03")[0] == 3
    path.unlink()
    assert outcome(site, date=DAY) == (0, None)


def test_a_quarantined_date_fails_at_once_on_a_rerun(site):
    site.define(source="inbox/c_{date}.csv", columns={"n": "integer"}, wait=ONCE)
    site.deliver(f"c_{DAY}.csv", "n\nx\n")
    assert site.run(date=DAY).exit_code == site.run(date=DAY).exit_code == 1


def test_a_wait_does_not_hide_an_impossible_date(site):
    site.define(source="inbox/c_{date}.csv", wait=ONCE)
    site.deliver("c_2026-02-30.csv", "n\n1\n")
    code, error = outcome(site, date=DAY)
    assert code == 3 and "c_2026-02-30.csv" in error
    assert outcome(site) == (1, None)


def test_min_size_means_at_least(site, caplog):
    site.define(source="inbox/*.csv", wait={**ONCE, "min_size": 5})
    site.deliver("a.csv", "n\n1\n")
    assert "a.csv has 4 of 5 bytes" in outcome(site)[1]
    site.deliver("b.csv", "n\n22\n")
    assert outcome(site) == (0, None)
    assert site.statuses() == [("b.csv", "loaded")]
    assert "Left for a later run: a.csv" in caplog.text


def test_part_of_a_snapshot_is_never_taken(site):
    site.define(source="inbox/*.csv", mode="replace", parts="all", wait={**ONCE, "min_size": 5})
    site.deliver("a.csv", "n\n1\n")
    site.deliver("b.csv", "n\n22\n")
    assert outcome(site)[0] == 3
    assert site.statuses() == []


@pytest.mark.parametrize(
    "keys", [{"wait": {**ONCE, "min_files": 2}}, {"wait": ONCE, "mode": "replace", "parts": 2}]
)
def test_waits_for_a_count_of_files(site, keys):
    site.define(source="inbox/{date}/*.csv", **keys)
    site.deliver(f"{DAY}/a.csv", "n\n1\n")
    site.deliver("2026-01-01/z.csv", "n\n0\n")
    assert outcome(site, date=DAY)[0] == 3
    site.deliver(f"{DAY}/b.csv", "n\n2\n")
    assert outcome(site, date=DAY) == (0, None)
    assert site.rows("n") == [("1",), ("2",)]


@pytest.mark.parametrize(
    ("source", "marker", "others", "own"),
    [
        ("inbox/{date}/*", "_SUCCESS", "2026-01-01/_SUCCESS", f"{DAY}/_SUCCESS"),
        ("inbox/{date}/*", "ready.flag", "2026-01-01/ready.flag", f"{DAY}/ready.flag"),
        ("inbox/{date}/*", "{date}.done", "20260101.done", "20260102.done"),
        ("inbox/{date}/*", "{date}/ok", "2026-01-01/ok", f"{DAY}/ok"),
        ("inbox/{date}/*", "inbox/flags/{date}", "flags/2026-01-01", f"flags/{DAY}"),
        (f"inbox/{DAY}/a.csv", "a.csv.ok", "a.csv.ok", f"{DAY}/a.csv.ok"),
        (f"inbox/{DAY}", "done", "done", f"{DAY}/done"),
    ],
)
def test_a_marker_releases_its_own_files(site, source, marker, others, own):
    site.define(source=source, wait={**ONCE, "marker": marker})
    site.deliver(f"{DAY}/a.csv", "n\n1\n")
    site.deliver(others, "")
    code, error = outcome(site)
    assert code == 3 and f"a.csv has no marker {marker}" in error
    site.deliver(own, "")
    assert outcome(site) == (0, None)
    assert [status for _, status in site.statuses()] == ["loaded"]


def test_stable_for_outlasts_a_growing_file(site):
    site.define(source="inbox/*.csv", wait={**PATIENT, "stable_for": "1s"})
    site.deliver("a.csv", "n\n0\n")
    site.deliver("b.csv", "n\n1\n")
    started = time.monotonic()
    with meanwhile(lambda: site.deliver("b.csv", "n\n1\n2\n")):
        assert outcome(site) == (0, None)
    assert time.monotonic() - started > 1.1
    assert site.statuses() == [("a.csv", "loaded"), ("b.csv", "loaded")]
    assert site.rows("n") == [("0",), ("1",), ("2",)]


@pytest.mark.parametrize("source", ["inbox/d", "inbox/d/*.csv"])
@pytest.mark.parametrize(
    ("child_items", "codes"), [(True, [3, 3, 0]), (False, [3, 0, 3]), ("ignore", [3, 0, 0])]
)
def test_child_items_as_in_data_factory(site, source, child_items, codes):
    site.define(source=source, wait={**ONCE, "child_items": child_items})
    missing = site.run().exit_code
    (site.folder / "inbox/d").mkdir(parents=True)
    empty = site.run().exit_code
    site.deliver("d/a.csv", "n\n1\n")
    assert [missing, empty, site.run().exit_code] == codes


@pytest.mark.parametrize("mode", ["append", "replace"])
@pytest.mark.parametrize("spare", ["c_{date}.csv", "copy-{date}.txt"])
@pytest.mark.parametrize("late", ["1", "2"])
def test_a_date_from_a_fallback_counts_once(site, mode, spare, late):
    fallback = ["inbox/none/{date}.csv", f"inbox/spare/{spare}"]
    site.define(source="inbox/c_{date}.csv", mode=mode, wait=ONCE, fallback=fallback)
    code, error = outcome(site, date=DAY)
    assert code == 3 and "inbox/none" in error and "inbox/spare" in error
    site.deliver(f"spare/{spare.format(date=DAY)}", "n\n1\n")
    assert outcome(site, date=DAY) == (0, None)
    site.deliver(f"c_{DAY}.csv", f"n\n{late}\n")
    assert outcome(site) == (0, None)
    assert outcome(site)[0] == 3
    assert site.rows("n") == [(late,)]


@pytest.mark.parametrize("spare", ["c.csv", "copy.csv"])
def test_a_stale_snapshot_does_not_follow_the_fallbacks(site, spare):
    site.define(source="inbox/c.csv", mode="replace", wait=ONCE, fallback=[f"inbox/spare/{spare}"])
    site.deliver("c.csv", "n\nold\n")
    assert outcome(site, date="2026-01-01") == (0, None)
    site.deliver(f"spare/{spare}", "n\nspare\n")
    assert outcome(site, date=DAY) == outcome(site, date=DAY) == (0, None)
    assert outcome(site)[0] == 3
    assert site.rows("n") == [("spare",)]
    site.deliver("c.csv", "n\nnew\n")
    assert outcome(site, date=DAY) == (0, None)
    assert outcome(site)[0] == 3
    assert site.rows("n") == [("new",)]


@pytest.mark.parametrize("name", ["c.csv", "c_{date}.csv"])
def test_an_older_snapshot_at_the_fallback_is_passed_over(site, name):
    site.define(source=f"inbox/{name}", mode="replace", fallback=["inbox/spare/c.csv"])
    os.utime(site.deliver("spare/c.csv", "n\nold\n"), (0, 0))
    loaded = site.deliver(name.format(date=DAY), "n\nnew\n")
    assert outcome(site) == outcome(site) == (0, None)
    loaded.unlink()
    assert outcome(site) == (0, None)
    assert site.rows("n") == [("new",)]


@pytest.mark.parametrize(
    ("source", "fallback", "spares", "late", "kept"),
    [
        ("*.csv", "*.txt", ["s.north.txt"], ["s.south.csv"], ["s.north.txt"]),
        ("*/*.csv", "*/*.txt", ["north/a.txt"], ["south/a.csv"], ["north/a.txt"]),
        ("*/{date}.csv", "*/{date}.csv", [f"12/{DAY}.csv"], [f"13/{DAY}.csv"], [f"12/{DAY}.csv"]),
        ("*.csv", "*.tab", ["a.tab", "b.tab"], ["a.csv", "b.csv"], []),
        ("s.*", "s.*", ["s.north"], ["s.south"], ["s.north"]),
        (
            "new_{date}/*",
            "old_{date}/*",
            [f"old_{DAY}/a", f"old_{DAY}/b"],
            [f"new_{DAY}/a"],
            [f"old_{DAY}/b"],
        ),
        ("*_{date}/a", "*_{date}/a", [f"north_{DAY}/a"], [f"south_{DAY}/a"], [f"north_{DAY}/a"]),
        ("**/{date}.csv", "{date}.csv", [f"{DAY}.csv"], [f"2026/{DAY}.csv"], []),
        (
            "{date}/*/a.csv",
            "{date:%Y/%m/%d}/*/a.txt",
            ["2026/01/02/north/a.txt", "2026/01/02/south/a.txt", "2026/01/02/west/a.txt"],
            [f"{DAY}/north/a.csv", f"{DAY}/south/a.csv"],
            ["2026/01/02/west/a.txt"],
        ),
    ],
)
def test_a_late_file_corrects_only_its_own_stand_in(site, source, fallback, spares, late, kept):
    site.define(source=f"inbox/main/{source}", fallback=[f"inbox/spare/{fallback}"])
    for place, names in (("spare", spares), ("main", late)):
        for name in names:
            site.deliver(f"{place}/{name}", f"n\n{name}\n")
        assert outcome(site) == outcome(site) == (0, None)
    assert set(site.table()["n"]) == {*late, *kept}


@pytest.mark.parametrize(
    ("source", "name", "fallback", "spare"),
    [
        ("*.csv", "a.csv", "*.txt", "a.txt"),
        ("{date:%Y%m%d_%H%M}.csv", "20260102_0600.csv", "{date}.csv", f"{DAY}.csv"),
    ],
)
def test_a_fallback_adds_no_copy_of_a_loaded_or_purged_file(site, source, name, fallback, spare):
    site.define(source=f"inbox/{source}", fallback=[f"inbox/spare/{fallback}"])
    site.deliver(name, "n\n1\n"), site.deliver(f"spare/{spare}", "n\r\n1\r\n")
    assert outcome(site) == outcome(site) == (0, None)
    assert site.statuses() == [(name, "loaded")]
    site.project.purge("t", name)
    assert outcome(site) == (0, None)
    assert site.statuses() == [(name, "purged")]


def test_a_fallback_fills_a_gap_in_a_range(site):
    site.define(source="inbox/{date}.csv", fallback=["inbox/spare/{date}.csv"])
    for day, folder in enumerate(["", "spare/", ""], 1):
        site.deliver(f"{folder}2026-01-0{day}.csv", f"n\n{day}\n")
    for _ in range(2):
        assert outcome(site, first="2026-01-01", last="2026-01-03") == (0, None)
    assert site.rows("n") == [("1",), ("2",), ("3",)]


@pytest.mark.parametrize("mode", ["append", "replace"])
@pytest.mark.parametrize("refused", [f"c_{DAY}.csv", f"spare/b_{DAY}.csv"])
def test_a_refused_file_does_not_part_the_main_source_from_its_fallback(site, mode, refused):
    feed = {"mode": mode, "columns": {"n": "integer"}, "fallback": ["inbox/spare/b_{date}.csv"]}
    site.define(source="inbox/c_{date}.csv", **feed).deliver(f"spare/b_{DAY}.csv", "n\n1\n")
    site.deliver(refused, "n\nx\n")
    site.run(), site.run()
    site.deliver(f"c_{DAY}.csv", "n\n2\n")
    assert outcome(site) == (0, None)
    assert site.rows("n") == [(2,)]


def test_an_undated_file_corrects_the_fallbacks_of_its_name(site):
    site.define(source="inbox/*.csv", fallback=["inbox/spare/*.txt"])
    for name, value in (("spare/a.txt", 1), ("a.csv", 2)):
        site.deliver(name, f"n\n{value}\n")
        site.run()
    assert site.rows("n") == [("2",)]


def test_a_database_adds_nothing_to_a_day_with_an_undated_file(site, sqlite):
    sqlite.sql("create table o (n text)", "insert into o values ('1')")
    site.define(source="inbox/*.csv", fallback=[{"database": sqlite.url, "table": "o"}])
    site.deliver("a.csv", "n\n2\n")
    assert outcome(site) == outcome(site) == (0, None)
    assert site.rows("n") == [("2",)]


def test_a_rescan_does_not_wait(site):
    site.define(source="inbox/*.csv", wait=ONCE).deliver("a.csv", "n\n1\n")
    assert outcome(site) == outcome(site, rescan=True) == (0, None)


def test_without_a_wait_the_fallback_is_tried_at_once(site):
    site.define(source="inbox/*.csv", fallback=["inbox/spare/*.csv"])
    assert outcome(site) == (0, None)
    site.deliver("spare/a.csv", "n\n1\n")
    assert outcome(site) == (0, None)
    assert site.statuses() == [("a.csv", "loaded")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("l.csv", "feed,Source\nother,inbox/wrong/*.csv\nt,inbox/none/*.csv\n,inbox/spare/*.csv\n"),
        ("l.txt", "inbox/spare/*.csv\r\ninbox/wrong/*.csv\r\n"),
        ("bare.txt", "*.none\ninbox/spare/*.csv\n"),
        ("l.json", '[{"path": "inbox/spare/*.csv"}]'),
        ("l.yaml", "- inbox/none/*.csv\n- inbox/spare/*.csv\n"),
    ],
)
def test_a_file_lists_the_fallbacks(site, name, text):
    site.define(source="inbox/*.csv", wait=ONCE, fallback={"lookup": name})
    (site.folder / name).write_text(text)
    site.deliver("wrong/a.csv", "n\n0\n")
    site.deliver("spare/a.csv", "n\n1\n")
    assert outcome(site) == (0, None)
    assert site.rows("n") == [("1",)]


def test_a_query_lists_the_fallbacks(site, sqlite):
    sqlite.sql("create table l (f, p)", "insert into l values ('x', 'no'), ('t', 'inbox/spare')")
    lookup = {"database": sqlite.url, "query": "select p from l where f = :feed"}
    site.define(source="inbox/*.csv", wait=ONCE, fallback={"lookup": lookup})
    site.deliver("spare/a.csv", "n\n1\n")
    assert outcome(site) == (0, None)
    lookup["query"] = "select f, p from l"
    code, error = outcome(site.define(source="inbox/*.csv", wait=ONCE, fallback={"lookup": lookup}))
    assert code == 2 and "`source` or `path`" in error


def test_a_database_stands_in_until_the_file_arrives(site, sqlite):
    sqlite.sql("create table o (n text)", "insert into o values ('1')")
    fallback = [{"database": sqlite.url, "table": "o"}]
    site.define(source="inbox/c_{date}.csv", wait=ONCE, fallback=fallback)
    assert outcome(site, date=DAY) == (0, None)
    assert site.rows("n") == [("1",)]
    site.deliver(f"c_{DAY}.csv", "n\n1\n2\n")
    assert outcome(site, date=DAY) == (0, None)
    assert site.rows("n") == [("1",), ("2",)]


def test_the_hook_command_gets_the_failed_runs_json(site):
    script = "import sys; open(sys.argv[1], 'w').write(sys.stdin.read())"
    hook = {"command": [sys.executable, "-c", script, "told $HOME;.json"]}
    site.define({"on_failure": hook}, source="inbox/*.csv", columns={"n": "integer"})
    assert site.run().exit_code == 0
    assert not list(site.folder.glob("told*"))
    site.deliver("a.csv", "n\nx\n")
    result = site.run()
    assert json.loads((site.folder / "told $HOME;.json").read_text()) == result.to_json()


def test_the_webhook_gets_the_failed_runs_json(site):
    posts = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            posts.append((self.path, self.headers["Authorization"], json.loads(body)))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/alerts"
        hook = {"webhook": url, "headers": {"Authorization": "Bearer t0ken"}}
        result = site.define({"on_failure": hook}, source="inbox/*.csv", wait=ONCE).run()
    assert posts == [("/alerts", "Bearer t0ken", result.to_json())]


def test_a_broken_hook_is_reported_and_leaves_the_exit_code(site, caplog):
    hook = {"command": "no-such-program --now", "webhook": f"http://127.0.0.1:{free_port()}/hush"}
    assert site.define({"on_failure": hook}, source="inbox/*.csv", wait=ONCE).run().exit_code == 3
    assert "no-such-program could not start" in caplog.text
    assert "could not be reached" in caplog.text and "hush" not in caplog.text


@pytest.mark.parametrize(
    ("feed", "words"),
    [
        ({"mdoe": "history"}, []),
        ({"format": {"encoding": "${env:NOT_SET_ANYWHERE}"}}, []),
        ({}, ["no_such_feed"]),
        ({}, ["--date", "soon"]),
    ],
)
def test_the_hook_hears_of_a_run_that_cannot_start(site, feed, words):
    top = {"params": {"to": "it's told.json"}, "on_failure": {"command": "tee ${ to }"}}
    site.define(top, source="inbox/*.csv", **feed)
    assert site.cli("plan", *words).returncode == 2
    assert not list(site.folder.glob("*told*"))
    done = site.cli("run", "--json", *words)
    assert done.returncode == 2
    assert json.loads((site.folder / "it's told.json").read_text()) == json.loads(done.stdout)


@pytest.mark.parametrize("looked_up", [True, False])
@pytest.mark.parametrize("main_first", [True, False])
@pytest.mark.parametrize(
    ("source", "name", "fallback", "spare"),
    [
        ("r_{date}.csv", f"r_{DAY}.csv", "latest.csv", "latest.csv"),
        ("*.csv", "a.csv", "r_{date}.csv", f"r_{DAY}.csv"),
        ("r_{date}.csv", f"r_{DAY}.csv", "r_{date:%Y%m%d%H}.csv", "r_2026010206.csv"),
        ("r_{date:%Y%m%d%H}.csv", "r_2026010206.csv", "r_{date}.csv", f"r_{DAY}.csv"),
    ],
)
def test_a_file_that_its_fallback_dates_otherwise_loads_once(
    site, looked_up, main_first, source, name, fallback, spare
):
    site.deliver("spares.txt", path := f"inbox/spare/{fallback}")
    spares = {"lookup": "inbox/spares.txt"} if looked_up else [path]
    site.define(source=f"inbox/main/{source}", fallback=spares)
    for path in [f"main/{name}", f"spare/{spare}"][:: 1 if main_first else -1]:
        site.deliver(path, "n\n1\n")
        assert outcome(site, **({} if main_first else {"date": DAY})) == (0, None)
    assert site.rows("n") == [("1",)]


def test_a_fallback_does_not_undo_a_retraction(site):
    site.define(source="inbox/r_{date}.csv", fallback=["inbox/spare/m_{date}.csv"])
    for name in (f"r_{DAY}.csv", f"spare/m_{DAY}.csv"):
        site.deliver(name, "n\nbad\n")
    site.run()
    site.project.retract("t", f"r_{DAY}.csv")
    assert site.run().exit_code == 0 and site.table().is_empty()


@pytest.mark.parametrize("pattern", ["r_{date}.csv", "*.csv"])
def test_a_fallback_finishes_its_upload_but_corrects_nothing(site, pattern):
    site.define(source=f"inbox/{pattern}", fallback=[f"inbox/spare/{pattern}"])
    for rows, loaded in [("1", "1"), ("12", "12"), ("345", "12")]:
        site.deliver(f"spare/r_{DAY}.csv", "n\n" + "".join(f"{one}\n" for one in rows))
        assert outcome(site) == (0, None)
        assert site.rows("n") == [(one,) for one in loaded]


@pytest.mark.parametrize(
    ("source", "name", "fallback", "spare", "date"),
    [
        ("{date:%Y%m%d%H}.csv", "2026010205.csv", "{date:%Y%m%d%H}.csv", "2026010200.csv", None),
        ("*.csv", "a.csv", "{date}.csv", f"{DAY}.csv", "2026-02-05"),
    ],
)
def test_equal_bytes_for_another_time_are_no_repeat(site, source, name, fallback, spare, date):
    site.define(source=f"inbox/main/{source}", fallback=[f"inbox/spare/{fallback}"])
    site.deliver(f"spare/{spare}", "n\n1\n")
    site.run()
    site.deliver(f"main/{name}", "n\n1\n")
    site.run(date=date)
    assert site.rows("n") == [("1",), ("1",)]


def test_a_touched_file_does_not_end_a_wait(site):
    site.define(source="inbox/*.csv", wait=ONCE).deliver("a.csv", "n\n1\n")
    site.run()
    site.deliver("a.csv", "n\n1\n")
    assert outcome(site)[0] == 3
    site.define(source="inbox/*.csv", wait=PATIENT)
    with meanwhile(lambda: site.deliver(".b", "n\n2\n").rename(site.folder / "inbox/b.csv")):
        site.run()
    assert site.rows("n") == [("1",), ("2",)]


def test_the_marker_of_an_hour_is_for_that_hour(site):
    site.define(
        source="inbox/{date:%Y%m%d%H%M}.csv", wait=ONCE | {"marker": "{date:%Y%m%d%H}.done"}
    )
    for name in ("202601010030.csv", "2026010100.done", "202601010500.csv"):
        site.deliver(name, f"n\n{name}\n")
    site.run()
    assert site.rows("n") == [("202601010030.csv",)]


def test_a_webhook_that_is_no_url_is_refused_with_the_project(site):
    site.define({"on_failure": {"webhook": "http://[127.0.0.1/x"}}, source="inbox/*.csv")
    done = site.cli("status")
    assert done.returncode == 2 and "host or port" in done.stderr


@pytest.mark.parametrize("folder", ["2026/1/2", "2026/01/02"])
def test_a_wait_finds_a_folder_with_or_without_padding(site, folder):
    site.define(source="inbox/{date:%Y/%-m/%-d}/*.csv", wait=ONCE | {"child_items": True})
    site.deliver(f"{folder}/a.csv", "n\n1\n")
    assert outcome(site, date="2026-01-02") == (0, None)
