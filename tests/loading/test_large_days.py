"""Days with enough keys for the paths that small tables never take."""

import polars as pl
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

KEYS = 240_000
ID = pl.col("id")


def ids(start, stop, **columns):
    return pl.select(id=pl.int_range(start, stop)).with_columns(**columns)


@pytest.mark.parametrize("order", [[0, 1, 2], [0, 2, 1]])
def test_snapshots_in_which_most_rows_change(site, order):
    days = [
        ids(0, KEYS, v=0),
        ids(1000, KEYS + 500, v=ID % 4),
        ids(0, KEYS, v=ID % 2),
    ]
    site.define(source="inbox/{date}.parquet", mode="history", key=["id"])
    for day in order:
        site.deliver(f"2026-01-0{day + 1}.parquet", days[day])
        assert site.run().exit_code == 0
    for day, expected in enumerate(days, 1):
        found = site.project.show("t", as_of=f"2026-01-0{day}").select("id", "v").sort("id")
        assert found.rows() == expected.rows()
    kept = KEYS - 1000
    assert site.table().height == KEYS + (kept * 3 // 4 + 500) + (kept // 2 + 1000)


@pytest.mark.parametrize("mode", ["history", "upsert"])
@pytest.mark.parametrize("changes", [2000, 120_000])
def test_a_change_file_touches_only_its_keys(site, mode, changes):
    site.define(source="inbox/{date}.parquet", mode=mode, key=["id"], snapshot="changes")
    site.deliver("2026-01-01.parquet", ids(0, KEYS, v=0))
    site.run(memory="200MB")
    first = KEYS + 10 - changes
    site.deliver("2026-01-02.parquet", ids(first, KEYS + 10, v=ID % 2))
    half = (changes - 10) // 2
    assert site.run().feeds[0].keys == {"new": 10, "changed": half, "deleted": 0, "unchanged": half}
    expected = ids(0, KEYS + 10, v=(first <= ID) * (ID % 2))
    assert site.project.show("t").select("id", "v").sort("id").rows() == expected.rows()


def test_the_next_day_of_a_wide_table_is_encoded_as_well_as_the_first(site):
    def day(changed):
        words = {f"c{at}": "word " + (ID.hash(at) % 2500).cast(pl.String) for at in range(200)}
        return ids(0, 20_000, v=changed > ID, **words)

    def current_bytes():
        files = pl.DataFrame(DeltaTable(site.lake / "tables/t").get_add_actions(flatten=True))
        largest = files.filter("max._is_current").sort("num_records").row(-1, named=True)
        return largest["size_bytes"] / largest["num_records"]

    site.define(source="inbox/{date}.parquet", mode="history", key=["id"])
    site.deliver("2026-01-01.parquet", day(0))
    site.run()
    first = current_bytes()
    site.deliver("2026-01-02.parquet", day(2500))
    site.run()
    assert current_bytes() < 1.1 * first


def test_a_change_feed_compresses_its_closed_versions_only(site):
    site.define(source="inbox/{date}.parquet", mode="history", key="id", snapshot="changes")
    ids = pl.int_range(150_000, eager=True).shuffle(1)
    for day in (1, 2):
        site.deliver(f"2026-01-0{day}.parquet", pl.DataFrame({"id": ids, "v": ids * 100 + day}))
    assert site.run(verify=True).exit_code == 0
    codecs = {
        (
            pl.read_parquet(path)["_is_current"][0],
            pq.read_metadata(path).row_group(0).column(1).compression,
        )
        for path in DeltaTable(site.lake / "tables/t").file_uris()
    }
    assert codecs == {(True, "UNCOMPRESSED"), (False, "SNAPPY")}
