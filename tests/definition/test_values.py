"""Reading values, against plain Python models."""

import math
import random
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from fractions import Fraction

import polars as pl
import pytest

from forebay.definition.contract import Column
from forebay.definition.format import Format
from forebay.kernel.dtypes import polars_type
from forebay.kernel.rules import check_rules
from forebay.kernel.values import read_values


class Bad:
    """Equals a problem that holds these words."""

    def __init__(self, words=""):
        self.words = words

    def __eq__(self, other):
        return isinstance(other, Problem) and self.words in other

    def __repr__(self):
        return f"Bad({self.words!r})"


class Problem(str):
    pass


def read(cells, type_name, formats=(), **format):
    cells = cells if isinstance(cells, pl.Series) else pl.Series(cells, dtype=pl.String)
    values, problems = read_values(cells, type_name, Format(**format), formats)
    assert values.dtype == polars_type(type_name)
    if problems is None:
        return values.to_list()
    assert problems.null_count() < len(cells)
    assert values.filter(problems.is_not_null()).is_null().all()
    return [Problem(why) if why else value for value, why in zip(values, problems, strict=True)]


def check(cases, type_name, formats=(), **format):
    """Each cell reads the same alone, and among the others in either order."""
    cells, expected = list(cases), list(cases.values())
    assert [read([cell], type_name, formats, **format)[0] for cell in cells] == expected
    assert read(cells, type_name, formats, **format) == expected
    assert read(cells[::-1], type_name, formats, **format) == expected[::-1]


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


def test_integers():
    cases = {"12": 12, " +007 ": 7, "12.0": 12, "1e3": 1000, "1.50E2": 150, "-.0": 0, "−4": -4}
    cases |= {"12.5": Bad("nothing is rounded"), "1e-1": Bad("rounded"), "  ": None, None: None}
    cases |= {str(2**63 - 1): 2**63 - 1, f"{-(2**63)}.0": -(2**63), str(2**63): Bad("range")}
    cases |= {"1,000": Bad("thousands"), "NA": Bad("null_values"), "1_0": Bad(), "0x1": Bad()}
    cases |= {"1e" + "9" * 400: Bad("range"), "0e99999": 0, "nan": Bad(), ".": Bad(), "-": Bad()}
    check(cases, "integer")
    check({"127": 127, "128": Bad("range")}, "int8")
    check({" NA ": None}, "integer", null_values=("NA",))


def test_floats():
    cases = {"0.1": 0.1, " 1e3": 1000.0, "-inf": -math.inf, "0.000": 0.0, "0e5": 0.0}
    check(cases | {"1e999": Bad("range"), "1e-999": Bad("range"), "1,5": Bad("decimal")}, "float")
    assert math.isnan(read(["NaN"], "float")[0])


@pytest.mark.parametrize("type_name", ["decimal(18,2)", "float"])
def test_marks(type_name):
    number = Decimal if type_name != "float" else float
    cases = {"1.234,5": number("1234.5"), "1234,5": number("1234.5"), "1.234": number(1234)}
    cases |= {"1.5": Bad("thousands"), "12.34,5": Bad(), "0.123": Bad(), "1,2.345": Bad()}
    check(cases, type_name, decimal=",", thousands=".")
    check({"1,5": number("1.5"), "1.5": Bad("decimal mark is ','")}, type_name, decimal=",")
    cases = {"-1,234,567.5": number("-1234567.5"), "12,34,567": number(1234567), "1,23": Bad()}
    check(cases, type_name, thousands=",")
    check({"1\u00a0234": number(1234), " 1 234 ": number(1234)}, type_name, thousands=" ")


@pytest.mark.parametrize("type_name", ["integer", "decimal(18,2)", "float"])
def test_a_minus_after_a_number_or_brackets_around_it(type_name):
    check({"12-": Bad("minus: after"), "(12)": Bad("minus: brackets")}, type_name)
    either = {"-12": -12, "12": 12, "-12-": Bad(), "(-12)": Bad(), "-": Bad(), "()": Bad()}
    cases = either | {" 1.200,0-": -1200, "12 -": -12, "(12)": Bad("brackets"), "1-2-": Bad()}
    check(cases, type_name, minus="after", decimal=",", thousands=".")
    cases = either | {"(1,200)": -1200, "12-": Bad("after"), "(12": Bad()}
    check(cases, type_name, minus="brackets", thousands=",")


@pytest.mark.parametrize(("precision", "scale"), [(5, 2), (18, 0), (38, 10), (38, 38), (38, 0)])
def test_a_decimal_is_exact_or_refused(precision, scale):
    rng = random.Random(precision + scale)

    def digits():
        return "".join(rng.choices("0001599", k=rng.choice([0, 1, 1, 2, 3, 9, 18, 28, 38, 45])))

    def spelled():
        fraction = rng.choice(["", f".{digits()}", f".{digits()}{'0' * 45}"])
        power = rng.choice(["", "", f"e{rng.randint(-45, 45)}"])
        return rng.choice(["", "-", "+"]) + digits() + fraction + power

    def model(text):
        try:
            units = Fraction(text) * 10**scale
        except ValueError:
            return Bad() if text else None
        return Decimal(text) if units.denominator == 1 and abs(units) < 10**precision else Bad()

    cells = [spelled() for _ in range(4000)]
    got = read(cells, f"decimal({precision},{scale})")
    assert [(c, g) for c, g in zip(cells, got, strict=True) if model(c) != g] == []


def test_booleans():
    cases = {"true": True, "FALSE": False, " Yes": True, "n": False, "1": True, "tRuE": True}
    check(cases | {"2": Bad("boolean"), " ": None, None: None}, "boolean")


def test_dates_with_one_reading_need_no_setting():
    spellings = ["2024-01-31", "2024/01/31", "2024.1.31", "20240131", " 2024-01-31 ", "31 Jan 2024"]
    spellings += ["31-JAN-2024", "31JAN2024", "January 31, 2024", "Wed, 31st January 2024"]
    spellings += ["2024-01-31 00:00:00", "2024-01-31T00:00:00.000Z", "2024-01-31T00:00:00+05:00"]
    cases = dict.fromkeys(spellings, date(2024, 1, 31))
    cases |= dict.fromkeys(["03/04/2024", "13/04/2024", "24-01-31", "31-Jan-24"], Bad("`formats`"))
    cases |= {"2023-02-29": Bad("no such"), "0024-01-31": Bad("corrupt"), "0000-00-00": Bad()}
    cases |= {"0001-01-01": date.min, "9999-12-31": date.max, "+12024-01-31": Bad(), "1": Bad()}
    check(cases | {"2024-01-31 10:00:00": Bad("timestamp"), "31 Foo 2024": Bad()}, "date")


def test_timestamps():
    noon = utc(2024, 1, 31, 12)
    spellings = ["2024-01-31 12:00:00", "2024-01-31T12:00", "2024-01-31T12:00:00Z"]
    spellings += ["2024-01-31 13:30:00+01:30", "2024-01-31 07:00:00-05", "2024-01-31 12:00:00 UTC"]
    spellings += ["2024-01-31 12:00:00.000000000", "Jan 31, 2024 12:00 PM", "20240131T120000Z"]
    cases = dict.fromkeys([*spellings, "Wed, 31 Jan 2024 13:00:00 +0100"], noon)
    cases |= {
        "2024-01-31": utc(2024, 1, 31),
        "2024-01-31 12:00:00.5": noon + timedelta(seconds=0.5),
    }
    cases |= {"2024-01-31 12:00:00.1234567": Bad("truncate"), "2024-01-31 12:00:60": Bad("no such")}
    cases |= {"2024-01-31 12:00:00 EST": Bad(), "2024-01-31 24:00:00": Bad()}
    cases |= {"2024-01-31 13:00 PM": Bad(), "0999-12-31 00:00:00": Bad("corrupt")}
    check(cases | {"9999-12-31 23:59:59.999999": datetime.max.replace(tzinfo=UTC)}, "timestamp")
    fine = {"1969-12-31 23:59:59.9999999": utc(1969, 12, 31, 23, 59, 59, 999999)}
    check(fine, "timestamp", truncate=True)


@pytest.mark.parametrize("zone", ["-05:00", "+05:00"])
def test_placeholders_keep_their_day_at_any_offset(zone):
    cases = {f"0001-01-01T00:00:00{zone}": utc(1, 1, 1)}
    check(cases | {f"9999-12-31T23:59:59{zone}": utc(9999, 12, 31, 23, 59, 59)}, "timestamp")


def test_local_times():
    cases = {
        "2024-07-01 12:00:00": utc(2024, 7, 1, 10),
        "2024-07-01 12:00:00Z": utc(2024, 7, 1, 12),
    }
    cases |= {"2024-03-31 02:30:00": Bad("skipped"), "2024-10-27 02:30:00": Bad("twice")}
    cases |= {"2024-10-27 02:30:00+01:00": utc(2024, 10, 27, 1, 30), "0001-01-01": utc(1, 1, 1)}
    check(cases | {"2024-01-02": utc(2024, 1, 1, 23)}, "timestamp", timezone="Europe/Berlin")


def test_formats_are_tried_in_order_beside_iso():
    cases = {"1/22/2020 17:00": utc(2020, 1, 22, 17), "1/23/20 7:05": utc(2020, 1, 23, 7, 5)}
    cases |= {"2020-02-02T23:43:02": utc(2020, 2, 2, 23, 43, 2), "1/2/69 0:00": utc(1969, 1, 2)}
    check(
        cases | {"13/1/20 0:00": Bad("no such")}, "timestamp", ["%m/%d/%Y %H:%M", "%m/%d/%y %H:%M"]
    )
    check({"2024-31-01": date(2024, 1, 31), "2024-01-31": Bad()}, "date", ["%Y-%d-%m"])
    check({"01022024": date(2024, 2, 1), "1122024": Bad()}, "date", ["%d%m%Y"])
    cases = {"01.02.2024 03:04:05.25": utc(2024, 2, 1, 3, 4, 5, 250000)}
    cases |= {"01.02.2024 03:04:05.1234567": Bad("truncate")}
    check(cases, "timestamp", ["%d.%m.%Y %H:%M:%S.%f"])
    check({"1700000000": utc(2023, 11, 14, 22, 13, 20)}, "timestamp", ["%s"], timezone="Asia/Tokyo")
    check({"1/2/2024 03:00 +0100": utc(2024, 2, 1, 2)}, "timestamp", ["%d/%m/%Y %H:%M %z"])


def test_a_zone_after_a_space_in_any_place_of_a_batch():
    cells = ["2024-01-31 12:00:00 UTC", "2024-01-31 13:00:00.000 +0100", "2024-01-31 12:00 Z"]
    for first in cells:
        assert read([first, *cells], "timestamp") == [utc(2024, 1, 31, 12)] * 4


def test_iso_timestamps_equal_the_model_in_any_batch():
    rng = random.Random(4)
    times = [
        datetime(1000, 1, 2) + timedelta(microseconds=rng.randrange(8900 * 365 * 86400 * 10**6))
        for _ in range(600)
    ]
    zones = [None, UTC, timezone(timedelta(minutes=-570)), timezone(timedelta(hours=14))]
    cells = [
        time.replace(tzinfo=rng.choice(zones))
        .isoformat(rng.choice("T "), rng.choice(["minutes", "seconds", "milliseconds", "auto"]))
        .replace("+00:00", rng.choice(["Z", "+00:00"]))
        for time in times
    ]
    expected = [one.replace(tzinfo=one.tzinfo or UTC) for one in map(datetime.fromisoformat, cells)]
    for size in (600, 7):
        batches = [read(cells[at : at + size], "timestamp") for at in range(0, 600, size)]
        assert [value for batch in batches for value in batch] == expected


@pytest.mark.parametrize(
    ("cells", "type_name", "expected"),
    [
        (
            pl.Series([1.0, 1.5, 2.0**60, 2.0**63, math.nan]),
            "integer",
            [1, Bad(), 2**60, Bad(), Bad()],
        ),
        (pl.Series([3, 2**53 + 1, 2**63 - 1, None]), "float", [3.0, Bad(), Bad(), None]),
        (pl.Series([0.1, 1.005, math.inf]), "decimal(5,2)", [Decimal("0.1"), Bad(), Bad()]),
        (pl.Series([Decimal("1.500"), Decimal("1.005")]), "decimal(5,2)", [Decimal("1.5"), Bad()]),
        (pl.Series([Decimal("2.0"), Decimal("2.5")]), "integer", [2, Bad()]),
        (pl.Series([Decimal("0.1"), Decimal("0.12345678901234567891")]), "float", [0.1, Bad()]),
        (pl.Series([999, 1000]), "decimal(5,2)", [Decimal(999), Bad()]),
        (pl.Series([5, 2**64 - 1], dtype=pl.UInt64), "integer", [5, Bad()]),
        (pl.Series([0.5, 0.1, 1e300]), "float32", [0.5, Bad(), Bad()]),
        (pl.Series([1, 0, 2]), "boolean", [True, False, Bad()]),
        (pl.Series([20240131, 45000]), "date", [date(2024, 1, 31), Bad()]),
        (pl.Series([12.0, 0.5]), "string", ["12", "0.5"]),
        (pl.Series([b"a", b"\xff"]), "string", ["a", Bad()]),
        (pl.Series([[1]]), "string", ["[1]"]),
        (pl.Series([[1]]), "integer", [Bad()]),
        (pl.Series(["1"], dtype=pl.Categorical), "integer", [1]),
        (pl.Series([None]), "date", [None]),
        (pl.Series([date(999, 1, 1), date.min]), "date", [Bad("corrupt"), date.min]),
        (pl.Series([date(2024, 1, 2)]), "timestamp", [utc(2024, 1, 2)]),
        (pl.Series([date(2024, 1, 2)]), "string", ["2024-01-02"]),
        (pl.Series([utc(2024, 1, 2), utc(2024, 1, 2, 3)]), "date", [date(2024, 1, 2), Bad()]),
        (
            pl.Series([0, 1]).cast(pl.Datetime("ns")),
            "timestamp",
            [utc(1970, 1, 1), Bad("truncate")],
        ),
        (
            pl.Series([0, 2**62]).cast(pl.Datetime("ms")),
            "timestamp",
            [utc(1970, 1, 1), Bad("year")],
        ),
        (pl.Series([0]).cast(pl.Datetime("us", "Asia/Tokyo")), "timestamp", [utc(1970, 1, 1)]),
    ],
)
def test_typed_cells_convert_only_where_exact(cells, type_name, expected):
    assert read(cells, type_name, decimal=",") == expected


def test_no_problem_holds_the_value():
    for type_name in ("integer", "float", "decimal(4,1)", "boolean", "date", "timestamp"):
        for problem in read(["s3cr3t", "7777777,77", "77/77/7777"], type_name):
            assert "s3cr3t" not in problem and "777" not in problem


@pytest.mark.parametrize(
    ("column", "good", "bad", "rule"),
    [
        ({"type": "integer", "min": "0"}, ["0", None], ["-1"], "min"),
        ({"type": "decimal(5,2)", "max": "1.10"}, ["1,1"], ["1,11"], "max"),
        ({"type": "float", "min": "0.1"}, ["0,1"], ["NaN", "0"], "min"),
        ({"type": "date", "min": "1990-01-01"}, ["1990-01-01"], ["1989-12-31"], "min"),
        ({"type": "timestamp", "max": "2024-01-01"}, ["2024-01-01"], ["2024-01-01 00:01"], "max"),
        ({"pattern": "a|[0-9]+"}, ["a", "12", None], ["ab", "x1", "1\n"], "pattern"),
        ({"type": "integer", "pattern": "[0-9]{2}"}, ["12"], ["123"], "pattern"),
        ({"allowed": ["no", "01"]}, ["no", "01", None], ["No", "1"], "allowed"),
        ({"type": "decimal(3,1)", "allowed": ["1.0", "2"]}, ["1", "2,0"], ["3"], "allowed"),
    ],
)
def test_rules(column, good, bad, rule):
    column, format = Column(**column), Format(decimal=",")
    values = read_values(pl.Series(good + bad), column.type, format).values
    assert check_rules(values.head(len(good)), column, format) is None
    problems = check_rules(values, column, format).to_list()
    assert problems[: len(good)] == [None] * len(good)
    assert all(f"`{rule}`" in problem for problem in problems[len(good) :])


@pytest.mark.parametrize("type_name", ["date", "timestamp"])
@pytest.mark.parametrize(
    "usual", ["2026-01-31", "2026-01-31T00:00:00", "2026-01-31 00:00", "2026-01-31T00:00:00.000Z"]
)
def test_a_time_is_read_alike_among_few_cells_and_among_many(type_name, usual):
    others = [None, "2026-02-30", "0004-01-01", "0001-01-01", "2026-1-5", " 2026-01-05", "20260105"]
    others += ["9999-12-31T23:59:59.999999", "2026-01-05", "2026-01-05Z", "2026-01-05T10Z"]
    times = ["10", "10:30", "24:00:00", "10:30:60", "10:30:00.1234567", "10:30:00.5", "10:30:00."]
    zones = ["", "Z", "+01:00", "+01", "+0100"]
    others += [f"2026-01-05T{time}{zone}" for time in times for zone in zones]
    for other in others:
        few, many = (
            read([usual] * count + [other], type_name, timezone="Europe/Paris")[-2:]
            for count in (1, 9000)
        )
        assert few == many, other
