"""Differences of every kind are planted at random, and a plain model gives their lines."""

import os
import random
from collections import Counter, defaultdict
from datetime import date
from decimal import Decimal

import polars as pl
import pytest

from forebay import compare

SCHEMA = {
    "k": pl.Int64,
    "part": pl.String,
    "amount": pl.Decimal(9, 2),
    "day": pl.Date,
    "note": pl.String,
}
NAMES = list(SCHEMA)
UNREADABLE = {"k": "k?", "amount": "1.005", "day": "0004-01-01"}


def make_sides(rng, keys):
    def row():
        return {
            "k": rng.choice([None, *range(keys)]),
            "part": rng.choice([None, "p"]),
            "amount": rng.choice([None, Decimal(rng.randrange(-2, 2)) / 4]),
            "day": date(2024, 1, rng.randint(1, 2)),
            "note": rng.choice([None, "two\nlines", 'a "quote", too']),
        }

    source = [row() for _ in range(150)]
    target = []
    for kept in source:
        if rng.random() > 0.1:
            changed = rng.sample(NAMES[2:], rng.choice([0, 0, 0, 1, 2]))
            target += [kept | {name: row()[name] for name in changed}] * rng.choice([1] * 9 + [2])
    target += [row() for _ in range(10)]
    source += rng.sample(source, 10)
    for at in rng.sample(range(len(source)), 8):
        name = rng.choice(list(UNREADABLE))
        source[at] = source[at] | {name: UNREADABLE[name]}
    source += [None] * 3
    rng.shuffle(source)
    rng.shuffle(target)
    return source, target


def write_text(rows, path):
    """Gives the line on which each row starts. None is a broken row."""
    text, lines = ",".join(NAMES) + "\n", []
    for row in rows:
        lines.append(text.count("\n") + 1)
        cells = ["1", "short"] if row is None else row.values()
        text += (
            ",".join(
                "" if cell is None else '"{}"'.format(str(cell).replace('"', '""'))
                for cell in cells
            )
            + "\n"
        )
    path.write_text(text)
    return lines


def model(source, target, key):
    """Each side is a dict from line to row."""
    found = defaultdict(list)
    left_over = []
    for word, rows, others in (("source", source, target), ("target", target, source)):
        seen, equals, rest = (
            set(),
            Counter(tuple(row.values()) for row in others.values()),
            defaultdict(list),
        )
        for line, row in rows.items():
            identity = tuple(row[name] for name in key or NAMES)
            if identity in seen:
                found[f"duplicates_{word}"].append(line)
            seen.add(identity)
            equals[tuple(row.values())] -= 1
            if equals[tuple(row.values())] < 0:
                rest[identity].append(line)
        left_over.append(rest)
    for identity in left_over[0].keys() | left_over[1].keys():
        ours, theirs = left_over[0][identity], left_over[1][identity]
        found["only_in_source"] += ours[len(theirs) :]
        found["only_in_target"] += theirs[len(ours) :]
        for one, other in zip(ours, theirs, strict=False):
            found["changed"] += [
                (one, other, name) for name in NAMES if source[one][name] != target[other][name]
            ]
    return found


@pytest.mark.parametrize("round", range(int(os.environ.get("FOREBAY_SEEDS", "1"))))
@pytest.mark.parametrize("key", [["k", "part"], []])
@pytest.mark.parametrize(
    ("seed", "keys", "memory"),
    [(1, 5000, None), (2, 60, None), (3, 5000, "60KB"), (4, 60, "60KB"), (5, 1, "20KB")],
)
def test_exactly_the_planted_differences_are_found(tmp_path, seed, keys, memory, key, round):
    source, target = make_sides(random.Random(seed + 10 * round), keys)
    by_line = dict(zip(write_text(source, tmp_path / "source.csv"), source, strict=True))
    pl.DataFrame(target, SCHEMA).write_parquet(tmp_path / "target.parquet", row_group_size=40)
    whole = {line: row for line, row in by_line.items() if row}
    expected = model(whole, dict(enumerate(target, 1)), key)

    result = compare(tmp_path / "source.csv", tmp_path / "target.parquet", key=key, memory=memory)

    for name in ("only_in_source", "only_in_target", "duplicates_source", "duplicates_target"):
        assert getattr(result.differences, name).collect()["_line"].to_list() == sorted(
            expected[name]
        ), name
    changed = result.differences.changed.select("_source_line", "_target_line", "column").collect()
    assert changed.rows() == sorted(expected["changed"], key=lambda one: one[0])
    corrupt = [
        (line, row and next(name for name in UNREADABLE if row[name] == UNREADABLE[name]))
        for line, row in by_line.items()
        if row is None or any(row[name] == text for name, text in UNREADABLE.items())
    ]
    assert result.differences.corrupt.select("_line", "column").collect().rows() == corrupt
    changed_rows = len({line for line, _, _ in expected["changed"]})
    assert result.to_json() == {
        "match": False,
        "source": {
            "rows": len(source),
            "columns": 5,
            "duplicates": len(expected["duplicates_source"]),
            "corrupt": 11,
        },
        "target": {
            "rows": len(target),
            "columns": 5,
            "duplicates": len(expected["duplicates_target"]),
            "corrupt": 0,
        },
        "columns_only_in_source": [],
        "columns_only_in_target": [],
        "equal": len(whole) - changed_rows - len(expected["only_in_source"]),
        "changed": changed_rows,
        "only_in_source": len(expected["only_in_source"]),
        "only_in_target": len(expected["only_in_target"]),
        "changed_by_column": Counter(name for _, _, name in expected["changed"]),
    }
    brief = compare(tmp_path / "source.csv", tmp_path / "target.parquet", key=key, all_rows=False)
    assert (brief.to_json(), str(brief)) == (result.to_json(), str(result))


def test_narrow_rows_with_much_wider_partners_keep_their_order():
    narrow = pl.DataFrame({"id": range(300), "v": "a"})
    wide = narrow.with_columns(pl.col("v").str.pad_end(2000, "x")).reverse()
    changed = compare(narrow, wide, key="id", memory="2MB").differences.changed.collect()
    assert changed.select("_source_line", "_target_line").rows() == [
        (line, 301 - line) for line in range(1, 301)
    ]


def test_lists_that_went_to_disk_outlive_their_result():
    rows = pl.DataFrame({"id": range(2000)})
    listed = compare(rows, rows.head(1), memory="500KB").differences.only_in_source
    assert listed.collect()["id"].to_list() == list(range(1, 2000))


@pytest.mark.parametrize("seed", range(int(os.environ.get("FOREBAY_SEEDS", "1"))))
@pytest.mark.parametrize("memory", [None, "4MB"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("other", ["parquet", "csv"])
def test_sound_text_gives_back_just_the_rows_that_differ(tmp_path, other, end, memory, seed):
    rng = random.Random(seed)
    notes = ["plain " * 12, f"two{end}{end}lines", 'a "quote", too', "\ufeffé"]
    rows = [(rng.choice(notes), key) for key in range(4000)]
    text, lines = ["note,k" + end], [2]
    for note, key in rows:
        empty = rng.choice(["", "", "", end, "," + end])
        text.append('"{}",{}{}'.format(note.replace('"', '""'), key, end + empty))
        lines.append(lines[-1] + text[-1].count(end))
    (tmp_path / "source.csv").write_bytes("".join(text).rstrip().encode())
    gone = sorted({0, len(rows) - 1, *rng.sample(range(len(rows)), 100)})
    target = pl.DataFrame(rows, ["note", "k"], orient="row").filter(~pl.col("k").is_in(gone))
    target = target.with_columns(note=pl.when(pl.col("k") % 50 > 0).then("note"))
    getattr(target.reverse(), f"write_{other}")(tmp_path / f"target.{other}")

    found = compare(
        tmp_path / "source.csv",
        tmp_path / f"target.{other}",
        key="k",
        types={"k": "integer"},
        memory=memory,
    ).differences

    assert found.only_in_source.collect().rows() == [(lines[key], *rows[key]) for key in gone]
    assert found.changed.select("_source_line", "k", "source", "target").collect().rows() == [
        (lines[key], key, note, None) for note, key in rows[::50] if key not in gone
    ]
