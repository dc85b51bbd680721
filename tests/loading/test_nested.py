"""Lists, structs and maps from one delivery to the next."""

from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import forebay

PARQUET = "inbox/{date}.parquet"


def day(site, number, values):
    path = site.deliver(f"2026-01-{number:02}.parquet", b"")
    pq.write_table(pa.table({"id": [1], "v": values}), path)
    return site.run()


def keyed_by(key, kind):
    return pa.array([[(key, "x")]], pa.map_(kind, pa.string()))


def test_fields_that_delta_cannot_tell_apart_are_held_until_they_are_text(site):
    assert day(site.define(source=PARQUET), 1, [[{"url": "a", "URL": "b"}]]).exit_code == 1
    assert "'url', 'URL'" in site.deliveries()[0]["reasons"][0]["message"]
    assert site.define(source=PARQUET, drift="add", columns={"v": "string"}).run().exit_code == 0
    assert site.rows("v") == [('[{"url":"a","URL":"b"}]',)]


def test_the_keys_of_a_map_widen_without_a_new_version(site):
    site.define(source=PARQUET, mode="history", key="id")
    for number, kind in enumerate([pa.int32(), pa.int64(), pa.uint16()], 1):
        assert day(site, number, keyed_by(7, kind)).exit_code == 0
        assert forebay.compare("t", f"inbox/2026-01-0{number}.parquet", folder=site.folder).match
    assert site.table()["v"].to_list() == [{7: "x"}]
    assert site.project.verify().exit_code == 0


def test_times_inside_are_in_the_zone_of_the_feed(site):
    site.define(source=PARQUET, format={"timezone": "Europe/Paris"})
    assert day(site, 1, [[{"t": datetime(2026, 7, 1, 12)}, {"t": None}]]).exit_code == 0
    assert site.rows("v") == [([{"t": datetime(2026, 7, 1, 10, tzinfo=UTC)}, {"t": None}],)]
    skipped, repeated = datetime(2026, 3, 29, 2, 30), datetime(2026, 10, 25, 2, 30)
    assert day(site, 1, [[{"t": skipped}, {"t": repeated}]]).exit_code == 0
    assert site.rows("v") == [
        ([{"t": skipped.replace(hour=1, tzinfo=UTC)}, {"t": repeated.replace(hour=0, tzinfo=UTC)}],)
    ]


@pytest.mark.parametrize("mode", [{}, {"mode": "upsert", "key": "id"}])
@pytest.mark.parametrize("step", [1, -1])
def test_a_json_object_that_is_null_all_day_is_no_rename(site, mode, step):
    site.define(source="inbox/{date}.jsonl", **mode)
    lines = ['{"id": 1, "addr": null}', '{"id": 2, "addr": {"city": "York"}}'][::step]
    for number, line in enumerate(lines, 1):
        site.deliver(f"2026-01-0{number}.jsonl", line)
        assert site.run().exit_code == 0
    assert site.rows("id", "addr_city") == [(1, None), (2, "York")]


def test_an_empty_column_excuses_no_missing_one_beside_it(site):
    site.define(source="inbox/{date}.jsonl", mode="upsert", key="id")
    site.deliver("2026-01-01.jsonl", '{"id": 1, "addr": null, "addr_city": "York"}')
    site.deliver("2026-01-02.jsonl", '{"id": 1, "addr": null}')
    assert site.run().exit_code == 1
    assert site.rows("addr_city") == [("York",)]
