"""Zones that a column's `formats` spell out, and times that `deleted_when` states."""

from datetime import UTC, date, datetime

import openpyxl
import pytest

CSV = "inbox/{date}.csv"
NEW_YORK = {"timezone": "America/New_York", "separator": ";"}


@pytest.mark.parametrize(
    ("spelling", "text", "hour"),
    [
        ("%Y-%m-%dT%H:%M:%SZ", "2026-03-08T02:30:00Z", 2),
        ("%Y-%m-%dT%H:%M:%S.%fZ", "2026-03-08T02:30:00.000Z", 2),
        ("%d%H%MZ %b %Y", "080230Z Mar 2026", 2),
        ("%d/%m/%Y %H:%M UTC", "08/03/2026 02:30 UTC", 2),
        ("%d/%m/%Y %H:%M (utc)", "08/03/2026 02:30 (utc)", 2),
        ("%a %b %d %T GMT %Y", "Sun Mar 08 02:30:00 GMT 2026", 2),
        ("%FT%T+00:00", "2026-03-08T02:30:00+00:00", 2),
        ("%FT%T -0300", "2026-03-08T02:30:00 -0300", 5),
        ("%F %R GMT+1", "2026-03-08 02:30 GMT+1", 1),
        ("%F %R GMT%z", "2026-03-08 02:30 GMT+0200", 0),
        ("%F Zeit %R", "2026-03-08 Zeit 01:30", 6),
        ("%F-%H-%M-00", "2026-03-08-01-30-00", 6),
    ],
)
def test_a_zone_in_a_format_is_the_zone_of_its_times(site, spelling, text, hour):
    columns = {"id": "integer", "at": {"type": "timestamp", "formats": [spelling]}}
    site.define(source="inbox/*", columns=columns, format=NEW_YORK)
    site.deliver("a.csv", f"id;at\n1;{text}\n2; {text} \n")
    assert site.run().exit_code == 0
    assert site.rows("at") == [(datetime(2026, 3, 8, hour, 30, tzinfo=UTC),)] * 2


@pytest.mark.parametrize("spelling", ["%FT%TZ", "%FT00:00:00Z"])
def test_a_date_with_a_zone_stays_as_written(site, spelling):
    columns = {"on": {"type": "date", "formats": [spelling]}}
    site.define(source="inbox/*", columns=columns, format=NEW_YORK)
    site.deliver("a.csv", "on\n2026-03-08T00:00:00Z\n")
    site.run()
    assert site.rows("on") == [(date(2026, 3, 8),)]


@pytest.mark.parametrize(
    ("column", "mark", "cell"),
    [
        ({"type": "date", "formats": ["%d/%m/%Y"]}, "01/02/1900", "01/02/1900"),
        ({"type": "date", "formats": ["%d/%m/%Y"]}, "1900-02-01", "01/02/1900"),
        ({"type": "timestamp"}, "2000-01-01 00:00", "2000-01-01 00:00"),
        ({"type": "timestamp"}, "2000-01-01T05:00Z", "2000-01-01 00:00"),
        ({"type": "decimal(3,1)"}, "1.5", "1,5"),
    ],
)
def test_deleted_when_is_read_as_the_column_is(site, column, mark, cell):
    site.define(
        source=CSV,
        mode="upsert",
        snapshot="changes",
        key="id",
        columns={"id": "integer", "gone": column},
        deleted_when={"gone": mark},
        format={**NEW_YORK, "decimal": ","},
    )
    site.deliver("2026-01-01.csv", "id;gone\n1;\n2;\n")
    site.deliver("2026-01-02.csv", f"id;gone\n1;{cell}\n")
    assert site.run().exit_code == site.project.verify().exit_code == 0
    assert site.rows("id") == [(2,)]


def test_an_edited_limit_is_compared_in_the_zone_of_the_feed(site):
    def define(least):
        columns = {"at": {"type": "timestamp", "min": least}}
        return site.define(source=CSV, columns=columns, format=NEW_YORK)

    define("2026-01-01T05:00Z").deliver("2026-01-01.csv", "at\n2026-01-01 01:00\n")
    assert site.run().exit_code == 0
    assert define("2026-01-01 03:00").run().exit_code == 2


@pytest.mark.parametrize("content", ["t\n1767259800123\n", '{"t": 1767259800123}'])
def test_milliseconds_since_1970(site, content):
    columns = {"t": {"type": "timestamp", "formats": ["%Q"]}}
    site.define(source="inbox/*", columns=columns, format=NEW_YORK)
    site.deliver("a.jsonl" if "{" in content else "a.csv", content)
    assert site.run().exit_code == 0
    assert site.rows("t") == [(datetime(2026, 1, 1, 9, 30, 0, 123000, UTC),)]


@pytest.mark.parametrize(
    ("cell", "other", "text"),
    [
        (datetime(2026, 1, 1, 9, 30, 0, 500000), "tbd", "2026-01-01T09:30:00.500"),
        (datetime(2026, 1, 1), datetime(2026, 1, 1, 9), "2026-01-01"),
        (datetime(2026, 1, 1), "tbd", "2026-01-01"),
        (1.5, "tbd", "1,5"),
        (0.00001, "tbd", "0,00001"),
    ],
)
def test_an_excel_cell_as_text_does_not_depend_on_its_neighbours(site, cell, other, text):
    site.define(source="inbox/*.xlsx", columns={"v": "string"}, format={"decimal": ","})
    for name, cells in (("alone", [cell]), ("mixed", [cell, other])):
        book = openpyxl.Workbook()
        for one in ["v", *cells]:
            book.active.append([one])
        book.save(site.deliver(f"{name}.xlsx", b""))
    assert site.run().exit_code == 0
    assert [value for line, value in site.rows("_line", "v") if line == 2] == [text, text]
