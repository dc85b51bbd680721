"""Real signals, a real full disk, and what a power cut would keep."""

import errno
import os
import random
import shutil
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest
from faults.lakes import (
    LONG,
    MODES,
    assert_nothing_is_left_over,
    day,
    define,
    deliver,
    files_in,
    load_daily,
    name_of,
    rows_of,
    succeeded,
    verdicts_of,
)
from support import COMMAND, Site

from forebay.lake import commit

LANDMARKS = [".work/*/locked", "rejects/t/*/*", "tables/t/part-*", "raw/t/*", "ledger/t/*.json"]


def stop_a_run(site, rng, how, landmark):
    """Sends the signal a seeded moment after the run has made a file of the given kind."""
    before = set(site.lake.glob(landmark))
    run = subprocess.Popen(
        [COMMAND, "run", "--memory", "256MB"],
        cwd=site.folder,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while run.poll() is None and not set(site.lake.glob(landmark)) - before:
        time.sleep(0.001)
    time.sleep(rng.uniform(0, 0.01))
    run.send_signal(how)
    return run.communicate(timeout=120)[1], run.returncode


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT], ids=["kill -9", "Ctrl-C"])
@pytest.mark.parametrize("mode", MODES if LONG else ["history"])
def test_a_run_can_be_stopped_at_any_moment(site, tmp_path, count, mode, how):
    rng, clean = random.Random(f"{mode} {how}"), define(Site(tmp_path / "clean"), mode)
    define(site, mode)
    stopped = 0
    for number in range(25 if LONG else 3):
        old = rows_of(site)
        for one in (site, clean):
            deliver(one, number + 1, keys=2000)
        succeeded(clean.run())
        landmark = rng.choice(LANDMARKS[1:]) if number % 5 else LANDMARKS[0]
        said, code = stop_a_run(site, rng, how, landmark)
        assert code in (0, -how, 130), said
        assert "Traceback" not in said
        stopped += code != 0
        assert rows_of(site) in (old, rows_of(clean))
        succeeded(site.run())
        assert (rows_of(site), verdicts_of(site)) == (rows_of(clean), verdicts_of(clean))
    assert stopped
    succeeded(site.project.verify())
    assert_nothing_is_left_over(site)
    count(f"runs stopped by {how.name}", stopped)


def test_the_next_run_removes_a_killed_runs_scratch_folder(site):
    deliver(define(site, "history"), 1, keys=2000)
    stop_a_run(site, random.Random(1), signal.SIGKILL, LANDMARKS[0])
    assert files_in(site.lake / ".work")
    succeeded(site.run())
    assert list((site.lake / ".work").iterdir()) == []


@pytest.mark.parametrize("mode", MODES if LONG else ["history"])
def test_a_full_disk_loses_nothing(tmp_path, count, mode):
    own_mounts = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.call([*own_mounts, "true"]):
        pytest.skip("this machine does not let a test mount a small disk of its own")
    step = 4096 if LONG else 6 * 4096
    done = subprocess.run(
        [*own_mounts, sys.executable, "-m", "faults.full_disk", tmp_path, mode, str(step)],
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) >= 2
    count("runs onto a full disk", int(done.stdout))


class Platter:
    """What a power cut would keep: content that was synced, under names that were synced."""

    def __init__(self, folder):
        self.folder, self.contents, self.names = folder, {}, set()

    def sync(self, descriptor):
        found = os.fstat(descriptor)
        if stat.S_ISDIR(found.st_mode):
            with os.scandir(descriptor) as entries:
                self.names |= {(found.st_ino, one.name, one.inode()) for one in entries}
        else:
            self.contents[found.st_ino] = found.st_size, found.st_mtime_ns

    def would_lose(self):
        def is_kept(path):
            steps = [one for one in (path, *path.parents) if self.folder in one.parents]
            named = {(one.parent.stat().st_ino, one.name, one.stat().st_ino) for one in steps}
            found = path.stat()
            synced = self.contents.get(found.st_ino) == (found.st_size, found.st_mtime_ns)
            return synced and named <= self.names

        lasting = [
            path
            for path in files_in(self.folder / "lake")
            if ".work" not in path.parts and path.suffix != ".tmp"
        ]
        return [path for path in lasting if not is_kept(path)]


@pytest.mark.parametrize("mode", MODES if LONG else ["history"])
def test_files_are_synced_before_anything_names_them(site, monkeypatch, mode):
    platter, link, claims = Platter(site.folder), os.link, []

    def watched_link(source, target):
        if target.suffix == ".json":  # a ledger entry, or a Delta commit
            claims.append(platter.would_lose())
            assert os.stat(source).st_ino in platter.contents
        link(source, target)

    monkeypatch.setattr(os, "fsync", platter.sync)
    monkeypatch.setattr(os, "link", watched_link)
    monkeypatch.setattr(commit, "_COMMITS_TO_A_CHECKPOINT", 2)
    load_daily(define(site, mode), 1, 2, 3)
    site.deliver(name_of(4), "id,name,amount\nx,a,1\ny,b,2\n4,c,3\n")
    succeeded(site.run(), 1)
    succeeded(site.project.release("t", name_of(4)))
    succeeded(site.project.purge("t", name_of(2)))
    assert len(claims) >= 12
    assert [*claims, platter.would_lose()] == [[]] * (len(claims) + 1)


def test_a_data_file_that_the_disk_refuses_late_stops_the_commit(site, monkeypatch):
    load_daily(define(site, "history"), 1)
    rows, files, sync = rows_of(site), files_in(site.lake / "tables"), os.fsync

    def slow_and_failing(descriptor):
        if stat.S_ISREG(os.fstat(descriptor).st_mode) and os.pread(descriptor, 4, 0) == b"PAR1":
            time.sleep(0.5)
            raise OSError(errno.EIO, "Input/output error")
        sync(descriptor)

    site.deliver(name_of(2), day(2).replace("-1,bad,many\n", ""))
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", slow_and_failing)
        succeeded(site.run(), 4)
    assert len(site.deliveries()) == 1
    assert (rows_of(site), files_in(site.lake / "tables")) == (rows, files)
    succeeded(site.run(verify=True))
    assert len(rows_of(site)) > len(rows)
