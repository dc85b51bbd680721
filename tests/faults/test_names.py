"""No name leads outside the lake or stops the other files, and no setting's text crashes."""

import os
import random
from datetime import timedelta

import pytest
from faults.lakes import LONG, day, define, files_in, succeeded
from support import Site

from forebay.definition.pattern import Pattern
from forebay.errors import DefinitionError

AWKWARD = [
    "a..csv",
    "a b%2F..%2F.csv",
    "a\\..\\..\\b.csv",
    "line\nbreak.csv",
    "q?#[*]'\"<>|:.csv",
    "é" * 125 + ".csv",
    "x" * 251 + ".csv",
    os.fsdecode(b"caf\xe9.csv"),
    "deep/er../a.csv",
    f"{'d' * 250}/" * 5 + "a.csv",
]


@pytest.mark.parametrize("lake", ["local", "minio", "azurite"])
def test_any_file_name_is_kept_inside_the_lake(site, tmp_path, request, lake):
    top = None
    if lake != "local":
        service = request.getfixturevalue(lake)
        place = {"path": f"{service.bucket()}/lake", "connection": "c"}
        top = {"lake": place, "connections": {"c": service.connection}}
    define(site, "append", top, source="inbox/**/*.csv", max_rejects=0)
    for number, name in enumerate(AWKWARD):
        site.deliver(name, day(number))
    outside = files_in(tmp_path)
    succeeded(site.run(), 1)
    assert [status for _, status in site.statuses()] == ["quarantined"] * len(AWKWARD)
    define(site, "append", top, source="inbox/**/*.csv")
    assert len(succeeded(site.run()).deliveries) == len(AWKWARD)
    assert succeeded(site.run()).deliveries == []
    succeeded(site.project.purge("t", "x" * 251 + ".csv"))
    succeeded(site.project.rebuild("t"))
    succeeded(site.project.verify())
    assert site.project.show("t").height == 6 * (len(AWKWARD) - 1)
    assert [path for path in files_in(tmp_path) if site.lake not in path.parents] == outside


@pytest.mark.parametrize("name", ["..", ".", "../t", "/t", "a/b", "a\\b", "", ".work", "t\n"])
def test_a_feed_name_is_never_a_path(site, name):
    site.define({"feeds": {name: {"source": "inbox/*.csv"}}})
    with pytest.raises(DefinitionError, match="name"):
        site.run()
    assert not site.lake.exists()


def test_partition_values_and_parameters_stay_inside_the_lake(site, tmp_path):
    top = {"params": {"shop": "../inbox"}}
    define(site, "append", top, source="inbox/${shop}/*.csv", partition_by=["name"])
    values = ["../../../../x", "/x", "..", "a\\..\\b", "y" * 600]
    site.deliver("a.csv", "id,name,amount\n" + "".join(f"1,{value},1\n" for value in values))
    outside = files_in(tmp_path)
    succeeded(site.run())
    assert site.rows("name") == sorted((value,) for value in values)
    assert [path for path in files_in(tmp_path) if site.lake not in path.parents] == outside
    assert {path.relative_to(site.lake).parts[1] for path in files_in(site.lake)} == {"t"}


def texts(pieces, seed, number):
    rng = random.Random(seed)
    return ("".join(rng.choices(pieces, k=rng.randint(1, 7))) for _ in range(number))


def test_any_duration_is_read_or_refused_with_its_place(tmp_path):
    pieces = [*"0159.: smhd-e٣", "ms", "00", "59", "9" * 20, "inf", "nan", "12:00:00"]
    site, read = Site(tmp_path), 0
    for text in texts(pieces, 1, 20_000 if LONG else 400):
        site.define(source="inbox/*.csv", wait={"timeout": text})
        try:
            timeout = site.project.definition.feeds["t"].wait.timeout
        except DefinitionError as error:
            assert "forebay.yaml" in str(error) and "timeout" in str(error)
        else:
            assert timedelta(0) <= timeout <= timedelta(days=366)
            read += 1
    assert read


def test_any_pattern_matches_any_name_or_is_refused():
    pieces = [*"*/._{}%\\[(a1", "**", "{date}", "{date:%Y}", "{date:%Y%j}", "{date:%d%b%y}", ".."]
    names = [*"/._a1\n", "2026-01-31", "20260230", "2024366", "2026", "29feb25", "0000"]
    matched = 0
    for seed, text in enumerate(texts(pieces, 2, 50_000 if LONG else 1000)):
        try:
            pattern = Pattern(text)
        except ValueError:
            continue
        for name in texts(names, seed, 30):
            if found := pattern.match(name):
                assert (found.date is None) != (pattern.dated and found.problem is None)
                matched += 1
    assert matched > 50
