"""Which files a local source delivers, and under which names."""

import hashlib
import os
import resource
import signal
import threading
import time

import pytest

from forebay.sources.files.disk import Disk
from forebay.sources.files.listing import Listing


def names(site):
    return sorted(name for name, _ in site.statuses())


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("inbox/*.csv", ["[a].csv", "b.csv"]),
        ("inbox/[a].csv", ["[a].csv"]),
        ("inbox/*/*.csv", ["x/c.csv"]),
        ("inbox/**/*.csv", ["[a].csv", "b.csv", "x/c.csv", "x/y/d.csv"]),
        ("inbox/x", ["c.csv", "y/d.csv"]),
        ("./inbox/x/", ["c.csv", "y/d.csv"]),
        (".", ["inbox/[a].csv", "inbox/b.csv", "inbox/x/c.csv", "inbox/x/y/d.csv"]),
        ("nowhere/*.csv", []),
    ],
)
def test_a_name_is_the_path_below_the_fixed_folder(site, source, expected):
    files = ["[a].csv", "b.csv", "x/c.csv", "x/y/d.csv", "_x/e.csv", ".f.csv", "x/g.csv.part"]
    for number, name in enumerate(files):
        site.deliver(name, f"n\n{number}\n")
    site.define(source=source)
    assert site.run().exit_code == site.run().exit_code == 0
    assert names(site) == expected


def test_links_lead_neither_in_circles_nor_into_the_lake(site, tmp_path):
    inbox = site.deliver("a.csv", "n\n1\n").parent
    (tmp_path / "far").mkdir()
    (tmp_path / "far" / "b.csv").write_text("n\n2\n")
    links = {"self": inbox, "far": tmp_path / "far", "raw": site.lake / "raw", "lake": site.lake}
    for name, target in {**links, "gone.csv": tmp_path / "gone"}.items():
        (inbox / name).symlink_to(target)
    (tmp_path / "far" / "back").symlink_to(inbox)
    os.mkfifo(inbox / "pipe.csv")
    site.define(source="inbox/**")
    assert site.run().exit_code == site.run().exit_code == 0
    assert names(site) == ["a.csv", "far/b.csv"]


def test_the_lakes_own_files_are_no_source(site):
    result = site.define(source="lake/raw/**").run()
    assert result.exit_code == 2 and "lake's own files" in result.feeds[0].error


def test_parameters_are_part_of_the_name(site):
    site.define({"params": {"place": "../inbox/n"}}, source="inbox/${place}/*.csv")
    site.deliver("n/a\\..\\b.csv", "n\n2\n")
    site.run()
    assert names(site) == ["place=..%2Finbox%2Fn/a%5C..%5Cb.csv"]


def test_an_impossible_date_is_quarantined_and_the_rest_loads(site):
    site.define(source="inbox/c_{date}.csv", mode="replace")
    site.deliver("c_2026-02-27.csv", "n\n1\n")
    site.deliver("c_2026-02-30.csv", "n\n2\n")
    assert site.run().exit_code == site.run().exit_code == 1
    assert dict(site.statuses()) == {
        "c_2026-02-27.csv": "loaded",
        "c_2026-02-30.csv": "quarantined",
    }
    assert "calendar" in site.deliveries()[1]["reasons"][0]["message"]
    assert site.rows("n") == [("1",)]
    site.project.retract("t", "c_2026-02-30.csv")
    assert site.run().exit_code == 0


def test_a_date_selects_all_of_its_hours(site):
    site.define(source="inbox/{date:%Y/%m/%d/%H}.csv")
    for name in ("01/23", "02/00", "02/23", "03/00"):
        site.deliver(f"2026/01/{name}.csv", f"n\n{name}\n")
    assert site.run(date="2026-01-02").exit_code == 0
    assert [one["date"] for one in site.deliveries()] == [
        "2026-01-02T00:00:00Z",
        "2026-01-02T23:00:00Z",
    ]
    assert site.run(date="2026-01-04").exit_code == 3


@pytest.mark.parametrize("size", [0, 10, 3 << 20])
def test_a_copy_is_digested_unless_the_file_changed_or_left(site, tmp_path, size):
    data = os.urandom(size)
    paths = [site.deliver(name, data) for name in "abc"]
    with Listing("inbox/*", site.folder, {}) as listing:
        files = listing.files()
        paths[1].write_bytes(data + b"x")
        paths[2].unlink()
        copies = [listing.origin.fetch(one.folder, one.entry, tmp_path / one.name) for one in files]
    digest = hashlib.sha256(data).hexdigest()
    assert copies == [(digest, digest, size), None, None]
    assert (tmp_path / "a").read_bytes() == data


def test_a_link_to_itself_stops_no_feed(site):
    (site.deliver("a.csv", "n\n1\n").parent / "self").symlink_to("self")
    assert site.define(source="inbox/**/*.csv").run().exit_code == 0
    assert site.statuses() == [("a.csv", "loaded")]


def test_many_files_are_all_copied_when_the_disk_turns_slow(site, monkeypatch):
    fetch, threads = Disk.fetch, []

    def slow_after_some(*arguments, **options):
        threads.append(threading.get_ident())
        time.sleep(0.05 * (len(threads) > 20))
        return fetch(*arguments, **options)

    monkeypatch.setattr(Disk, "fetch", slow_after_some)
    for number in range(120):
        site.deliver(f"{number}.csv", f"n\n{number}\n")
    assert site.define(source="inbox/*.csv", columns={"n": "integer"}).run().exit_code == 0
    assert site.rows("n") == [(number,) for number in range(120)]
    assert len(threads) == 120 and len(set(threads[30:])) > 1


def test_many_small_files_by_the_command_and_a_copy_that_fails_among_them(site):
    site.define(source="inbox/*.csv", columns={"n": "integer"})
    for number in range(300):
        site.deliver(f"{number:03}.csv", "n\n" + f"{number}\n" * (50_000 if number == 20 else 1))
    done = site.cli(
        "run", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**16,) * 2)
    )
    assert done.returncode == 4 and "020.csv" in done.stdout + done.stderr
    done = site.cli("run", preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN))
    assert done.returncode == 0
    assert site.table()["n"].sum() == sum(range(300)) + 20 * 49_999
    for number in range(300, 500):
        site.deliver(f"{number}.csv", f"n\n{number}\n")
    assert site.cli("run", "--verify").returncode == 0
    assert site.table()["n"].n_unique() == 500
