"""Lakes of earlier versions open and grow. Newer and damaged ones are refused."""

import json
import re
import tarfile
from pathlib import Path

import pytest
from faults.lakes import define, deliver, files_in, in_order, load_daily, rows_of, succeeded
from fixtures import write_lake
from support import Site

from forebay.lake.ledger import FORMAT_VERSION


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_lake_of_each_format_version_opens_and_grows(site, tmp_path, version):
    with tarfile.open(Path(write_lake.__file__).with_name(f"lake-v{version}.tar.gz")) as archive:
        archive.extractall(site.folder, filter="data")
    today = Site(tmp_path / "today")
    write_lake.write(today.folder)

    recorded = json.loads((site.folder / "status.json").read_text())["feeds"]
    for feed in recorded:
        for then, now in zip(feed["deliveries"], site.deliveries(feed["feed"]), strict=True):
            assert then.items() <= now.items()
    succeeded(site.project.verify())
    for one in (site, today):
        write_lake.deliver(one.folder, 10)
        write_lake.deliver(one.folder, 3)
        succeeded(one.run(), 1)
        for feed in write_lake.FEEDS:
            succeeded(one.project.release(feed, "2026-01-06.csv"))
    for feed in write_lake.FEEDS:
        assert in_order(site.table(feed)) == in_order(today.table(feed))
    # Had a digest's recipe changed, the key that never changes would have a second version.
    assert site.rows("id", feed="history").count((1,)) == 1
    succeeded(site.project.verify())


def test_a_lake_from_a_newer_version_is_refused(site):
    load_daily(define(site, "append"), 1)
    (site.lake / f"ledger/t/{2:012}.json").write_text(json.dumps({"format": FORMAT_VERSION + 1}))
    deliver(site, 2)
    before = files_in(site.lake)
    for words in (["run"], ["status"], ["maintain"], ["rebuild", "t"]):
        done = site.cli(*words)
        assert done.returncode == 2
        assert "newer Forebay" in " ".join((done.stdout + done.stderr).split())
    assert files_in(site.lake) == before


@pytest.mark.parametrize("content", [None, "", '{"format": 1, "num', "[]", '{"format": 1}'])
def test_a_missing_or_damaged_entry_is_named(site, content):
    load_daily(define(site, "append"), 1, 2, 3)
    entry = site.lake / f"ledger/t/{2:012}.json"
    entry.unlink() if content is None else entry.write_text(content)
    assert f"{entry.name} is missing or damaged" in succeeded(site.run(), 4).feeds[0].error


def test_a_ledger_restored_from_a_backup_is_noticed_and_rebuilt(site):
    load_daily(define(site, "history"), 1, 2, 3)
    expected = rows_of(site)
    (site.lake / f"ledger/t/{3:012}.json").unlink()
    assert "forebay rebuild t" in succeeded(site.run(), 2).feeds[0].error
    succeeded(site.project.rebuild("t"))
    succeeded(site.run())
    assert rows_of(site) == expected


def test_each_guarantee_names_a_test_that_exists():
    here = Path(__file__).parent
    named = set(re.findall(r"`(test_\w+)`", (here.parents[1] / "docs/guarantees.md").read_text()))
    written = "".join(path.read_text() for path in here.glob("test_*.py"))
    assert named
    assert named <= set(re.findall(r"^def (test_\w+)", written, re.MULTILINE))
