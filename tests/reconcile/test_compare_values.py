"""When two cells are equal."""

import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import openpyxl
import polars as pl
import pytest

from forebay import Side, UsageError, assert_same, compare

NAN = float("nan")
SOME_ID = UUID(int=0xABCDEF << 90)
CENTS = pl.Decimal(18, 2)


def side(folder, name, cell):
    """Text becomes a CSV file, and a Series a Parquet file."""
    if isinstance(cell, str):
        (folder / f"{name}.csv").write_text(f'id,v\n1,"{cell}"\n')
        return folder / f"{name}.csv"
    pl.DataFrame({"id": [1], "v": cell}).write_parquet(folder / f"{name}.parquet")
    return folder / f"{name}.parquet"


def one(value, dtype=None):
    return pl.Series([value], dtype=dtype)


def nanos(ticks):
    return one(ticks).cast(pl.Datetime("ns", "UTC"))


def entries(key, value):
    return one([{"key": key, "value": value}]).list.to_map()


EQUAL = [
    ("1.5", one(Decimal("1.50"), CENTS)),
    ("12.0", one(12)),
    (" 7 ", one(7, pl.Int8)),
    ("NaN", one(NAN)),
    ("ab", one(b"ab")),
    (str(SOME_ID).upper(), one(SOME_ID.bytes)),
    (str(SOME_ID), one(str(SOME_ID).encode())),
    ("", one(b"")),
    ("9223372036854775808", one(2.0**63)),
    ("9223372036854776000", one(2.0**63)),
    ("1.2345678901234567e30", one(1.2345678901234567e30)),
    ("0.10000000000000001", one(0.1)),
    ("0.1", one(0.1, pl.Float32)),
    ("1234567.8750", one(1234567.875, pl.Float32)),
    ("", one("")),
    ("", one(None, pl.String)),
    ("", one(None, pl.Int64)),
    ("yes", one(True)),
    ("31 Jan 2024", one(date(2024, 1, 31))),
    ("0001-01-01", one(date(1, 1, 1))),
    ("2024-01-31T01:00:00+01:00", one(datetime(2024, 1, 31, tzinfo=UTC))),
    ("1970-01-01T00:00:00.000000123Z", nanos(123)),
    ("[1, 2]", one([1, 2])),
    ("P1D", one(timedelta(1))),
    (nanos(123), nanos(123)),
    (one(-0.0), one(0.0)),
    (one(NAN), one(-NAN)),
    (one(Decimal("1.5"), pl.Decimal(5, 1)), one(Decimal("1.500"), pl.Decimal(20, 3))),
    (one(Decimal("0.10"), CENTS), one(0.1)),
    (one(2**53), one(2.0**53)),
    (one(5, pl.Int8), one(5, pl.UInt64)),
    (one(5), one(Decimal(5), pl.Decimal(38, 30))),
    (one(1), one(True)),
    (one(Decimal("1.00"), CENTS), one(True)),
    (one([1, 20]), one([1.0, 20.0])),
    (one("12"), one(12)),
    (one(date(2024, 1, 31)), one(datetime(2024, 1, 31))),
    (one(None), one(None, pl.Float64)),
    (one({"a": [1.5], "b": b"\xff"}), one({"a": [1.5], "b": b"\xff"})),
    (one([1, 2], pl.List(pl.Int8)), one([1, 2])),
    (one([timedelta(1)], pl.List(pl.Duration("ms"))), one([timedelta(1)])),
    (one('{"1": "0x61"}'), entries(1, b"a")),
]
UNEQUAL = [
    ("007", "7"),
    (str(SOME_ID), one(SOME_ID.bytes[::-1])),
    (str(SOME_ID), one(b"\xff" * 36)),
    (one(str(SOME_ID).encode()), one(SOME_ID.bytes)),
    ("1.5", "1.50"),
    ("a ", "a"),
    ("A", one("a")),
    ("9007199254740993", one(2**53)),
    ("9007199254740993", one(2.0**53)),
    ("1234567.89", one(1234567.875, pl.Float32)),
    ("-16777215.49", one(-16777215.0, pl.Float32)),
    ("1234567890123456.78", one(1234567890123456.75)),
    ("16777217.0", one(2.0**24, pl.Float32)),
    ("NULL", one(None, pl.String)),
    (one(2**53 + 1), one(2.0**53)),
    (one(2**53 + 1), one(None, pl.Float64)),
    (one(1.004), one(Decimal("1.00"), CENTS)),
    (one(0.1, pl.Float32), one(0.1)),
    (one(10**18), one(None, pl.Decimal(38, 30))),
    (one(""), one(None, pl.String)),
    (one(NAN), one(None, pl.Float64)),
    (one(2), one(True)),
    (nanos(123), nanos(124)),
    (one(date(2024, 1, 31)), one(datetime(2024, 1, 31, 1))),
    (one(date(2024, 1, 31)), one(20240131)),
    (one([1, 2]), one([2, 1])),
    (one([105]), one([1.05])),
    (one({"b": b"\xff"}), one({"b": b"\xfe"})),
    (one({"t": time(1, 2, 3, 4000)}), one({"t": time(1, 2, 3, 5000)})),
    (one([1]).cast(pl.List(pl.Duration("ms"))), one([1]).cast(pl.List(pl.Duration("us")))),
    (one([NAN], pl.List(pl.Float32)), one([None], pl.List(pl.Float64))),
    (entries(1, b"a"), entries(1, b"b")),
    (one([2**31 - 1], pl.List(pl.Int32)).cast(pl.List(pl.Date)), one([date(2024, 1, 31)])),
]
CORRUPT = [
    ("1.004", one(Decimal("1.00"), CENTS)),
    ("abc", one(None, pl.Int64)),
    ("12.5", one(12)),
    ("03/04/2024", one(date(2024, 4, 3))),
    ("0004-01-31", one(date(2004, 1, 31))),
    (one(date(4, 1, 31)), one(None, pl.Date)),
]


@pytest.mark.parametrize(
    ("left", "right", "equal", "corrupt"),
    [(*pair, 1, 0) for pair in EQUAL]
    + [(*pair, 0, 0) for pair in UNEQUAL]
    + [(*pair, 0, 1) for pair in CORRUPT],
)
def test_cells(tmp_path, left, right, equal, corrupt):
    sides = side(tmp_path, "left", left), side(tmp_path, "right", right)
    keyed = compare(*sides, key="id")
    assert (keyed.equal, keyed.changed, keyed.source.corrupt, keyed.target.corrupt) == (
        equal,
        1 - equal,
        corrupt,
        0,
    )
    assert keyed.differences.changed.collect().height == 1 - equal
    whole = compare(*reversed(sides))
    assert (whole.equal, whole.changed, whole.only_in_target, whole.target.corrupt) == (
        equal,
        0,
        1 - equal,
        corrupt,
    )
    assert keyed.match == whole.match == bool(equal)


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64])
def test_a_float_equals_each_spelling_that_a_writer_gives_it(tmp_path, dtype):
    rng = random.Random(1)
    numbers = [rng.uniform(-1, 1) * 10.0 ** rng.randint(-9, 20) for _ in range(3000)]
    values = pl.Series([*numbers, *(2.0**power for power in range(-30, 60))]).cast(dtype)
    shortest, digits = values.cast(pl.String), 9 if dtype == pl.Float32 else 17
    for form in ("{shortest}", "{0!r}", f"{{0:.{digits}g}}", "{0:.18e}", "{0:.35f}"):
        texts = (form.format(one, shortest=its) for one, its in zip(values, shortest, strict=True))
        (tmp_path / "texts.csv").write_text("\n".join(["v", *texts]))
        assert_same(tmp_path / "texts.csv", values.to_frame("v"))


@pytest.mark.parametrize(
    ("left", "right", "tolerance", "within"),
    [
        ("1.004", one(Decimal("1.00"), CENTS), 0.005, True),
        ("1.006", one(Decimal("1.00"), CENTS), 0.005, False),
        ("1.01", one(Decimal("1.00"), CENTS), "0.01", True),
        ("1.02", one(Decimal("1.00"), CENTS), "0.01", False),
        ("1.01", "1.00", {"v": 0.01}, True),
        ("1234567890123456.70", "1234567890123456.85", {"v": 0.01}, False),
        ("1234567.89", one(1234567.875, pl.Float32), 0.02, True),
        ("123456789012345678901234", "123456789012345678901235", {"v": 0.01}, False),
        ("100.4", one(100.0), "0.5%", True),
        ("101", one(100), "0.5%", False),
        ("9007199254740993", one(2.0**53), 1, True),
        (one(2**62 + 2), one(2**62), 1, False),
        (one(NAN), one(1.0), 1e9, False),
        (one(float("inf")), one(1.0), "1%", False),
        (one(None, pl.Float64), one(0.0), 1, False),
        ("2024-01-01 00:00:02", one(datetime(2024, 1, 1)), {"v": "2s"}, True),
        ("2024-01-01 00:00:02.001", one(datetime(2024, 1, 1)), {"v": "2s"}, False),
        (nanos(123), nanos(5000), {"v": "1ms"}, True),
        (one(date(2024, 1, 2)), one(date(2024, 1, 1)), {"v": "1d"}, True),
    ],
)
def test_tolerance(tmp_path, left, right, tolerance, within):
    result = compare(
        side(tmp_path, "left", left), side(tmp_path, "right", right), key="id", tolerance=tolerance
    )
    assert (result.match, result.equal, result.changed, result.source.corrupt) == (
        within,
        within,
        not within,
        0,
    )


def test_a_corrupt_year_that_was_copied_faithfully_is_equal_and_still_fails(tmp_path):
    result = compare(
        side(tmp_path, "a", "0004-01-31"), side(tmp_path, "b", one(date(4, 1, 31))), key="id"
    )
    assert (result.match, result.equal, result.source.corrupt, result.target.corrupt) == (
        False,
        1,
        1,
        1,
    )


def test_text_against_text_finds_corrupt_dates_but_spares_codes(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text(
        "iso,local,code\n2024-01-31,31/01/2024,A-1\n0004-01-31,01/01/0001,0004-01-31\n"
        "2024-02-30,,B-2\n0001-01-01,31/01/0004,C-3\n"
    )
    result = compare(path, path)
    assert (result.equal, result.source.corrupt, result.match) == (4, 3, False)
    found = result.differences.corrupt.filter(side="source").select("_line", "column", "value")
    assert found.collect().rows() == [
        (3, "iso", "0004-01-31"),
        (4, "iso", "2024-02-30"),
        (5, "local", "31/01/0004"),
    ]
    assert compare(path, path, types={"iso": "string", "local": "string"}).match


def test_text_takes_declared_types_and_formats(tmp_path):
    (tmp_path / "a.csv").write_text("id;amount;day\n01;1,5;03/04/2024\n")
    (tmp_path / "b.csv").write_text("id,amount,day\n1,1.50,2024-04-03\n")
    types = {"id": "integer", "amount": "decimal(9,2)", "day": "date"}
    source = Side(tmp_path / "a.csv", format={"decimal": ","})
    assert (
        assert_same(source, tmp_path / "b.csv", key="id", types=types, formats="%d/%m/%Y").equal
        == 1
    )


def test_trim_case_rename_and_ignore():
    source = pl.DataFrame({"ID": [" a", "b"], "name": ["Ann ", "BOB"], "loaded": [1, 2]})
    target = pl.DataFrame({"full name": ["ann", "bob"], " id": ["A", "b"], "batch": [7, 7]})
    options = {"key": "id", "rename": {"name": "full name"}, "ignore": ["loaded", "batch"]}
    assert_same(source, target, trim=True, ignore_case=True, **options)
    strict = compare(source, target, **options)
    assert (strict.changed_by_column, strict.only_in_source) == ({"name": 1}, 1)


def test_columns_on_one_side_fail_the_match_and_tell_duplicates_apart():
    source = pl.DataFrame({"a": [1, 1, 1], "extra": ["x", "y", "y"]})
    result = compare(source, pl.DataFrame({"a": [1, 1, 1], "other": [0, 0, 0]}))
    assert (result.columns_only_in_source, result.columns_only_in_target) == (["extra"], ["other"])
    assert (result.match, result.equal, result.source.duplicates, result.target.duplicates) == (
        False,
        3,
        1,
        2,
    )


def test_sides_with_no_column_in_common_have_no_equal_row():
    result = compare(pl.DataFrame({"a": [1]}), pl.DataFrame({"b": [1]}))
    assert (result.equal, result.only_in_source, result.only_in_target) == (0, 1, 1)


def test_only_forebays_own_columns_are_left_out():
    rows = pl.DataFrame({"_id": [1], "_date": ["a"]})
    other = pl.DataFrame({"_id": [2], "_date": ["b"]})
    assert compare(rows.with_columns(k=1), other.with_columns(k=1), key="k").changed_by_column == {
        "_id": 1,
        "_date": 1,
    }
    assert_same(rows.drop("_date"), rows.with_columns(_delivery=pl.lit("x"), _line=2))


def test_any_column_name_works():
    names = ["^x$", "*", "a.b", "Order Id", "line", "column", "source", "0", 'q"']
    source = pl.DataFrame({name: [1, 2, 3, 3] for name in names})
    target = pl.DataFrame({name: [1, 2 if name in ("^x$", "column") else 9] for name in names})
    result = compare(source, target, key=["^x$", "column"], where='"Order Id" > 0')
    assert result.changed_by_column == {name: 1 for name in names if name not in ("^x$", "column")}
    assert result.differences.only_in_source.collect().columns == ["_line", *names]
    assert "^x$" in str(result)


def test_filters_apply_to_typed_values_and_keep_what_they_cannot_judge(tmp_path):
    (tmp_path / "a.csv").write_text("id,at\n1,2023-12-31\n2,2024-01-01\n3,soon\n4,\n")
    target = pl.DataFrame({"id": [2, 5], "at": [datetime(2024, 1, 1, tzinfo=UTC)] * 2})
    result = compare(
        tmp_path / "a.csv",
        Side(target, where=pl.col("id") < 5),
        key="id",
        where="at >= '2024-01-01'",
    )
    assert (result.source.rows, result.target.rows, result.equal, result.source.corrupt) == (
        2,
        1,
        1,
        1,
    )
    assert result.differences.only_in_source.collect().rows() == [(4, 3, "soon")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"key": "idd"}, "neither side has a column 'idd'. Did you mean 'id'"),
        ({"key": "extra"}, "the target has no column 'extra'"),
        ({"key": "id", "ignore": "id"}, "cannot be ignored"),
        ({"tolerance": 1}, "needs --key"),
        ({"key": "id", "tolerance": 1}, "no compared column is a number"),
        ({"key": "id", "tolerance": {"flag": 1}}, "compared as boolean"),
        ({"rename": {"id": "nope"}}, "the target has no column 'nope'"),
        ({"types": {"id": "money"}}, "'money' is not a type"),
        ({"formats": "%K"}, "%K"),
        ({"where": "id >"}, "--where: cannot use"),
        ({"where": "id + 1"}, "expected a condition"),
        ({"where": "extra = 1"}, "--source-where"),
        ({"ignore": ["id", "flag", "extra"]}, "no column is left"),
        ({"memory": "lots"}, "--memory"),
    ],
)
def test_wrong_options_are_explained(options, message):
    rows = pl.DataFrame({"id": [1], "flag": [True]})
    with pytest.raises(UsageError, match=message):
        compare(rows.with_columns(extra=1), rows, **options)


def test_assert_same_shows_the_summary():
    with pytest.raises(AssertionError, match=r"(?s)DIFFERENT: 1 changed row.*7 +v +a +b"):
        assert_same(
            pl.DataFrame({"id": [7], "v": ["a"]}), pl.DataFrame({"id": [7], "v": ["b"]}), key="id"
        )


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (one(1e15), one(1e15 + 0.125)),
        ("12345678901234567.895", one(Decimal("12345678901234569.00"))),
    ],
)
def test_a_tolerance_does_not_grow_with_the_values(tmp_path, left, right):
    sides = side(tmp_path, "left", left), side(tmp_path, "right", right)
    assert compare(*sides, key="id", tolerance="0.01").changed == 1


def test_a_folder_of_whole_and_fractional_numbers_holds_numbers(tmp_path):
    (tmp_path / "parts").mkdir()
    for number, value in enumerate([1, 2.5]):
        pl.DataFrame({"v": [value]}).write_parquet(tmp_path / f"parts/{number}.parquet")
    (tmp_path / "all.csv").write_text("v\n1.0\n2.50\n")
    assert compare(tmp_path / "parts", tmp_path / "all.csv").equal == 2


def test_a_frame_with_nested_nanoseconds_is_refused():
    frame = pl.DataFrame({"v": [[1]]}).cast(pl.List(pl.Datetime("ns")))
    with pytest.raises(UsageError, match="finer than a microsecond"):
        compare(frame, frame)


def workbook(path, *cells):
    book = openpyxl.Workbook()
    for row in [("id", "v"), *cells]:
        book.active.append(row)
    path.parent.mkdir(exist_ok=True)
    book.save(path)
    return path


def test_a_type_that_only_the_values_suggest_makes_nothing_corrupt(tmp_path):
    for cell, text in ((2, "2.5"), (datetime(2024, 1, 31), "2024-01-31 00:00:01")):
        sides = workbook(tmp_path / "a.xlsx", (1, cell)), side(tmp_path, "b", text)
        result = compare(*sides, key="id")
        assert (result.changed, result.target.corrupt) == (1, 0)
    assert_same(*sides, key="id", tolerance={"v": "2s"})
    assert_same(workbook(tmp_path / "a.xlsx", (1, True)), side(tmp_path, "b", one(1)))


def test_midnights_in_one_file_of_a_folder_are_times_like_the_others(tmp_path):
    workbook(tmp_path / "all/a.xlsx", (1, datetime(2024, 1, 31)))
    workbook(tmp_path / "all/b.xlsx", (2, datetime(2024, 1, 31, 9)))
    (tmp_path / "b.csv").write_text("id,v\n1,2024-01-31 00:00\n2,2024-01-31 09:00\n")
    assert_same(tmp_path / "all", tmp_path / "b.csv", key="id")


def test_a_corrupt_year_is_found_against_typed_text(tmp_path):
    result = compare(side(tmp_path, "a", "0004-01-31"), side(tmp_path, "b", one("0004-01-31")))
    assert (result.source.corrupt, result.target.corrupt, result.match) == (1, 1, False)


def test_a_filter_treats_equal_rows_alike_and_does_not_overflow(tmp_path):
    blanks = side(tmp_path, "a", ""), side(tmp_path, "b", one(""))
    for condition, rows in (("v <> 'x'", 1), ("v = ''", 1), ("v is null", 1), ("v is not null", 0)):
        assert assert_same(*blanks, where=condition).equal == rows
    assert assert_same(*blanks, where="cast(v as int) > 0").equal == 0
    assert compare(blanks[0], Side(blanks[1], where="v = ''")).equal == 1
    large = [pl.DataFrame({"v": one(number, pl.Int32)}) for number in (50_000, 50_001)]
    assert compare(*large, where="v * v > 1000").only_in_source == 1
