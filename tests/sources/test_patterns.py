"""Patterns, addresses and durations, by example and against plain models."""

import fnmatch
import random
from datetime import UTC, datetime, timedelta
from pathlib import PurePosixPath, PureWindowsPath

import pytest
from pydantic import ValidationError

from forebay.definition.address import Address
from forebay.definition.pattern import Pattern
from forebay.definition.source import FileSource, Wait
from forebay.sources.files.listing import safe_name


@pytest.mark.parametrize(
    ("pattern", "key", "date"),
    [
        ("c_{date}.csv", "c_2026-01-31.csv", "2026-01-31"),
        ("c_{date}.csv", "c_20260131.csv", "2026-01-31"),
        ("c_{date:%m-%d-%Y}.csv", "c_01-31-2026.csv", "2026-01-31"),
        ("{date:%d%b%y}.csv", "31JAN26.csv", "2026-01-31"),
        ("{date:%B %-d, %Y}.csv", "March 5, 2026.csv", "2026-03-05"),
        ("{date:%Y%j}", "2024366", "2024-12-31"),
        ("{date:%Y-%m-%-d}*.csv", "2026-01-15.csv", "2026-01-15"),
        ("*{date:%-d.%-m.%Y}.csv", "a15.1.2026.csv", "2026-01-15"),
        ("{date:%Y%-m%-d}", "2026101", "2026-10-01"),
        ("{date:%Y%-m%-d}", "2026131", "2026-01-31"),
        ("{date:%Y-%m}.csv", "2026-02.csv", "2026-02-01"),
        ("{date:%Y/%m/%d}/*.csv", "2026/01/31/a.csv", "2026-01-31"),
        ("y={date:%Y}/m={date:%m}/c_{date}.csv", "y=2026/m=01/c_20260131.csv", "2026-01-31"),
        ("{date}/{date:%H%M}.csv", "2026-01-31/0530.csv", "2026-01-31T05:30"),
        ("{date}", "2026-01-31/part/a.csv", "2026-01-31"),
        ("**/*_{date}.csv", "a/b/x_1_20260131.csv", "2026-01-31"),
        ("*{date}.csv", "store1220260131.csv", "2026-01-31"),
        ("*{date}*", "x_87654321_20260120101112.csv", "2026-01-20"),
        ("_out/_c_{date}.tmp", "_c_20260131.tmp", "2026-01-31"),
    ],
)
def test_reads_the_date(pattern, key, date):
    assert Pattern(pattern).match(key) == (datetime.fromisoformat(date).replace(tzinfo=UTC), None)


@pytest.mark.parametrize(
    ("pattern", "key", "problem"),
    [
        ("c_{date}.csv", "c_2026-02-30.csv", "calendar"),
        ("c_{date}.csv", "c_31012026.csv", "calendar"),
        ("{date:%Y%-m%-d}", "2026111", "more than one date"),
        ("{date:%m-%d-%Y}.csv", "31-01-2026.csv", "calendar"),
        ("{date:%Y%j}", "2026366", "calendar"),
        ("{date}/c_{date}.csv", "2026-01-30/c_20260131.csv", "contradict"),
        ("*{date}*.csv", "from_20260101_to_20260131.csv", "more than one"),
    ],
)
def test_a_name_without_one_true_date_is_a_problem(pattern, key, problem):
    match = Pattern(pattern).match(key)
    assert match.date is None and problem in match.problem


@pytest.mark.parametrize(
    "key",
    [
        *("a.tmp", "a.csv.part", "a.FILEPART", "a.crdownload", ".a", "_SUCCESS", "~$a.xlsx"),
        *("_temporary/0/a.csv", "a/.git/b"),
    ],
)
def test_wildcards_pass_over_what_is_not_a_delivery(key):
    assert Pattern("**").match(key) is None


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("{date:yyyyMMdd}.csv", "%Y%m%d"),
        ("{Date}.csv", "expected {date}"),
        ("{date:%Y", "expected {date}"),
        ("{date:%m-%d}.csv", "no year"),
        ("{date:%Y%M%d}.csv", "no month"),
        ("{date:%Y%Q}.csv", "%Q"),
        ("*/../a.csv", "`..`"),
        ("*a" * 9, "at most 8"),
        ("ftp://host/a.csv", "found ftp://"),
        ("s3://*/a.csv", "BUCKET"),
        ("sftp://host:99999/a.csv", "PORT"),
        (" ", "found none"),
    ],
)
def test_a_wrong_pattern_says_why(path, cause):
    with pytest.raises(ValidationError) as caught:
        FileSource.model_validate(path)
    assert cause in caught.value.errors()[0]["msg"]


@pytest.mark.parametrize("password", ["p%40s%2Fs", "p@s", "pa/ss", "a:b#c?d"])
def test_a_urls_password_is_never_shown(password):
    source = FileSource(path=f"sftp://ann:{password}@host:2222/in@box/*.csv")
    address = Address.parse(source.path)
    assert (address.host, address.port, address.path) == ("host", 2222, "/in@box/*.csv")
    assert str(address) == "sftp://ann@host:2222/in@box/*.csv"
    assert password not in f"{source} {source!r} {address!r}"


def test_an_at_sign_in_a_path_is_text():
    address = Address.parse("sftp://host:2222/in@box/a.csv")
    assert (address.user, address.host, address.path) == (None, "host", "/in@box/a.csv")


def model_matches(pattern, parts):
    if not pattern or not parts:
        return not pattern and not parts
    if pattern[0] == "**":
        deeper = parts[0][0] not in "._" and model_matches(pattern, parts[1:])
        return deeper or model_matches(pattern[1:], parts)
    plain = "".join(f"[{one}]" if one in "[?" else one for one in pattern[0])
    hidden = pattern[0][0] == "*" and parts[0][0] in "._"
    return (
        not hidden
        and fnmatch.fnmatchcase(parts[0], plain)
        and model_matches(pattern[1:], parts[1:])
    )


def test_wildcards_agree_with_a_plain_model():
    chance, matched = random.Random(6), 0
    names = ["a", "b", "ab", "[a]", "a?", "_a", ".b", "a+b", "a\nb", "(a|b)", "{x}"]
    globs = [*names, "*", "a*", "*b", "*a*", "[*]", "_*"]
    for _ in range(400):
        segments = ["*", *chance.choices([*globs, "**", "**"], k=chance.randrange(3))]
        segments[0] = chance.choice(["*", "**", "a*"])
        segments.append(chance.choice(globs))
        pattern = Pattern("/".join(segments))
        for _ in range(150):
            parts = chance.choices(names, k=chance.randint(1, 4))
            expected = model_matches(segments, parts)
            assert (pattern.match("/".join(parts)) is not None) == expected, (segments, parts)
            if expected:
                matched += 1
                assert all(pattern.enters("/".join(parts[:n]) + "/") for n in range(1, len(parts)))
    assert matched > 500


def test_any_date_comes_back_from_any_order_of_its_fields():
    chance = random.Random(7)
    for _ in range(500):
        date = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(hours=chance.randrange(800_000))
        codes = [chance.choice(["%Y", "%y"]), chance.choice(["%m", "%b", "%B"]), "%d", "%H"]
        chance.shuffle(codes)
        spelling = chance.choice(["", "-", "/", "."]).join(codes)
        key = f"x_{date.strftime(spelling)}.csv"
        assert Pattern(f"*_{{date:{spelling}}}.csv").match(key) == (date, None)


def test_any_text_is_a_pattern_or_a_clear_error():
    chance, outcomes = random.Random(8), set()
    pieces = [
        *"*/.{}%[\\:@a٣",
        "**",
        "{date}",
        "{date:",
        "%Y",
        "%m",
        "%-d}",
        "..",
        "s3://",
        "sftp://",
    ]
    for _ in range(3000):
        text = "".join(chance.choices(pieces, k=chance.randint(1, 7)))
        try:
            pattern = Pattern(Address.parse(FileSource(path=text).path).path or "**")
        except ValidationError as error:
            outcomes.add(error.errors()[0]["type"])
        else:
            pattern.match("a/2026-01-31")
            outcomes.add(type(pattern.folders_of(datetime(2026, 1, 31))))
    assert outcomes == {"value_error", set}


def test_no_name_leads_out_of_its_folder():
    chance = random.Random(9)
    for _ in range(2000):
        key = "".join(chance.choices(["..", ".", "/", "\\", "a", "\n", "\udcff"], k=6)) + "a"
        name = safe_name(key)
        assert name.isprintable()
        for path in (PurePosixPath(name), PureWindowsPath(name)):
            assert ".." not in path.parts and not path.anchor and path.as_posix() == name
    assert safe_name("é [1]/100% a..b.csv") == "é [1]/100% a..b.csv"


def test_durations_in_every_spelling():
    chance = random.Random(10)
    for _ in range(300):
        d, h, m, s = (chance.randrange(most) for most in (300, 24, 60, 60))
        expected = timedelta(days=d, hours=h, minutes=m, seconds=s)
        total = int(expected.total_seconds())
        for text in (f"{d}.{h:02}:{m:02}:{s:02}", f"{d}d {h}h{m}m{s}s", f"{total}s", total):
            assert Wait(timeout=text).timeout == expected
    assert Wait(sleep="1.5s").sleep == Wait(sleep="1500ms").sleep == Wait(sleep="00:00:01.5").sleep
    assert (Wait().timeout, Wait().sleep) == (timedelta(hours=12), timedelta(seconds=10))


@pytest.mark.parametrize(
    "text", ["", "-1s", "1w", "12:00", "0.12:61:00", "1e3", "٣s", "999d", True, "nan"]
)
def test_a_wrong_duration_is_refused(text):
    with pytest.raises(ValidationError, match="expected"):
        Wait(timeout=text)
