import bz2
import csv
import gzip
import io
import lzma
import os
import random
import zipfile
from itertools import accumulate

import pyarrow as pa
import pytest

CLEAN = "id,name,city\n1,Ada,Leeds\n2,Bo,York\n"
ROWS = [("1", "Ada", "Leeds"), ("2", "Bo", "York")]
CONTRACT = {"id": "string", "name": "string", "city": "string"}


def zipped(*members, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, content in members:
            archive.writestr(name, content)
    return buffer.getvalue()


FORMS = {
    "bom.csv": "\ufeff" + CLEAN,
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "mixed-ends.csv": "id,name,city\r\n1,Ada,Leeds\n2,Bo,York",
    "semicolon.DAT": CLEAN.replace(",", ";"),
    "tab.prd": CLEAN.replace(",", "\t"),
    "pipe.txt": CLEAN.replace(",", "|"),
    "hint.csv": "sep=;\n" + CLEAN.replace(",", ";"),
    "title.csv": "Staff list for May\n\n" + CLEAN,
    "padded-title.csv": "Staff list,,\n,,\n" + CLEAN,
    "spaces.csv": CLEAN.replace(",", ", "),
    "trailing.csv": CLEAN.replace("\n", ",\n"),
    "empty-rows.csv": "\nid,name,city\n\n1,Ada,Leeds\n,,\n2,Bo,York\n\n\n",
    "quoted.csv": '"id","name","city"\n"1","Ada","Leeds"\n"2","Bo","York"\n',
    "a.csv.gz": gzip.compress(CLEAN.encode()),
    "a.csv.bz2": bz2.compress(CLEAN.encode()),
    "a.csv.zst": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "a.zip": zipped(("../../outside.csv", CLEAN), ("__MACOSX/._a.csv", "x")),
}


@pytest.mark.parametrize("columns", [None, CONTRACT])
def test_ordinary_forms_need_no_setting(site, columns):
    site.define(source="inbox/*", **({"columns": columns} if columns else {}))
    for name, content in FORMS.items():
        site.deliver(name, content)
    assert site.run().exit_code == 0
    assert {status for _, status in site.statuses()} == {"loaded"}
    assert site.rows("id", "name", "city") == sorted(ROWS * len(FORMS))
    assert site.table().width == 6
    assert not list(site.folder.parent.rglob("outside.csv"))


@pytest.mark.parametrize(
    ("content", "setting", "format", "value"),
    [
        ("a,b\n1,Zoë\n".encode("cp1252"), "encoding", {"encoding": "windows-1252"}, "Zoë"),
        ("a,b\n1,Zoë\n".encode("utf-16"), "encoding", {"encoding": "utf-16"}, "Zoë"),
        ('a,b\n1,"say \\"hi\\", twice"\n', "escape", {"escape": "\\"}, 'say "hi", twice'),
        ("a,b\n1,2\nTotal,2\n", "skip_footer", {"skip_footer": 1}, "2"),
    ],
)
def test_a_refusal_names_the_setting_that_reads_the_file(
    site, refusal, content, setting, format, value
):
    assert setting in refusal("a.csv", content)
    assert site.define(source="inbox/*", format=format).run().exit_code == 0
    assert site.rows("a", "b") == [("1", value)]


@pytest.mark.parametrize("seed", range(int(os.environ.get("FOREBAY_SEEDS", 6))))
@pytest.mark.parametrize("untidy", [0, 0.1])
def test_cells_and_lines_equal_the_standard_librarys_however_the_file_is_cut(
    site, load, seed, untidy
):
    dice = random.Random(seed)
    separator, end = dice.choice(",;\t|"), dice.choice(["\n", "\r\n"])
    pieces = ["a", "é", '"', "\n", "\r\n", separator, "5", "x y"]
    text, good, bad = separator.join(["n", "left", "right"]) + end, [], []
    for number in range(300):
        text += end * (dice.random() < untidy)
        line = len(text.splitlines()) + 1
        cells = ["".join(dice.choices(pieces, k=dice.randrange(1, 4))) for _ in range(2)]
        ragged = number > 5 and dice.random() < untidy / 2
        row = [str(number), *cells, "more"][: dice.choice([2, 4]) if ragged else 3]
        buffer = io.StringIO()
        csv.writer(buffer, delimiter=separator, lineterminator="\r\n").writerow(row)
        text += buffer.getvalue().removesuffix("\r\n") + end
        (bad if ragged else good).append((line, *row))
    memory = dice.choice(["20KB", "1GB"])
    load("a.csv", text, memory=memory, max_rejects=300, format={"separator": separator})
    assert site.rows("_line", "n", "left", "right") == good
    assert site.project.rejects("t")["line"].to_list() == [row[0] for row in bad]


@pytest.mark.parametrize("memory", ["20KB", "1GB"])
@pytest.mark.parametrize("odd", [None, '\\"', '"a"\\"', '"a\\\\"', "a\\,b"])
def test_backslash_escapes_however_the_file_is_cut(site, load, memory, odd):
    dice = random.Random(odd)
    cells = ["".join(dice.choices('a",\n', k=dice.randrange(1, 5))) for _ in range(400)]
    lines = [f'{n},"{cell.replace('"', '\\"')}"' for n, cell in enumerate(cells)]
    lines[200:200] = [f"400,{odd}"] * bool(odd)
    settings = {"columns": {"n": "integer", "v": "string"}, "format": {"escape": "\\"}}
    load("a.csv", "\n".join(["n,v", *lines]), memory=memory, max_rejects=1, **settings)
    read = {'\\"': ['"'], '"a\\\\"': ["a\\"], "a\\,b": ["a,b"]}.get(odd, [])
    assert site.rows("n", "v") == list(enumerate([*cells, *read]))


@pytest.mark.parametrize("long", ["7,a,b,c", "7,a,b,", '7,a,b,""'])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_long_row_does_not_hide_a_short_one(site, load, long, end):
    lines = ["n,left,right", *['1,"",x^'] * 6, "6,a", long, "8,a,"]
    load("a.csv", end.join(lines) + end, max_rejects=2)
    assert site.rows("n", "left", "right") == [*[("1", None, "x^")] * 6, ("8", "a", None)]
    assert site.project.rejects("t")["line"].to_list() == [8, 9]


@pytest.mark.parametrize("spoilt", ['"a"b', '"a,"b', '""b', '"a"""b'])
def test_text_after_a_closing_quote_is_found_at_any_offset(site, load, spoilt):
    site.define(source="inbox/*", max_rejects=1)
    for shift in range(70):
        site.deliver(f"{shift}.csv", f'n,text\n1,"{"x" * shift}y"\n2,"z"\n3,{spoilt}\n')
        if shift % 23 == 0:
            site.run()
    assert site.run().exit_code == 0
    assert site.project.rejects("t")["line"].to_list() == [4] * 70
    assert site.table().height == 140


@pytest.mark.parametrize("spoilt", [None, 1234, 29_999])
def test_quotes_are_followed_through_a_large_block(site, load, spoilt):
    dice, text, good, bad = random.Random(1), ["n,text\n"], [], []
    line = 2
    for number in range(30_000):
        cell = "".join(dice.choices(["word ", ",", '"', "\n", "x" * 70], k=dice.randrange(1, 6)))
        if number == spoilt:
            text.append(f'{number},"a"b\n')
            bad.append(line)
        else:
            text.append('{},"{}"\n'.format(number, cell.replace('"', '""')))
            good.append((line, cell))
        line += text[-1].count("\n")
    load("a.csv", "".join(text), max_rejects=1)
    assert site.rows("_line", "text") == good
    assert site.project.rejects("t")["line"].to_list() == bad


def test_a_row_that_starts_like_compressed_data_is_text(site, load):
    load("a.csv", "left,right\nx^2,1\n")
    assert site.rows("left", "right") == [("x^2", "1")]


def test_files_of_two_layouts_merge_and_an_empty_one_is_quarantined(site):
    site.define(source="inbox/*.prd")
    site.deliver("a.prd", "Name\tAge\tDepartment\nAda\t36\tIT\n")
    site.deliver("b.prd", "ID\tName\tAge\tDepartment\n7\tBo\t41\tHR\n")
    site.deliver("c.prd", "")
    assert site.run().exit_code == 1
    assert site.statuses() == [("a.prd", "loaded"), ("b.prd", "loaded"), ("c.prd", "quarantined")]
    assert site.rows("ID", "Name", "Age") == [(None, "Ada", "36"), ("7", "Bo", "41")]


def test_a_stray_quote_in_another_record_type_is_no_bad_row(site, load):
    load("a.dat", 'H,2026\nD,1,x\nA,"Big" Al,y\nD,2,y\n', format={"record_type": "D"})
    assert site.rows("Prop_1") == [("1",), ("2",)]


@pytest.mark.parametrize(
    ("text", "feed"),
    [
        ("id,name\n1,a\n2,b\n" + CLEAN, {"columns": CONTRACT}),
        ("id,name\nx,a\n" + CLEAN, {"columns": CONTRACT}),
        ("1,Ada,Leeds\n2,Bo,York\nid,name,city\n", {"columns": CONTRACT}),
        ("id,name\n1,a\n2,b\n" + CLEAN + "3,Cy,Hull\n" * 9, {}),
        ("# name,city\nAda,Leeds\nBo,York\n", {}),
    ],
)
def test_rows_of_a_table_are_not_dropped_as_titles(refusal, text, feed):
    assert "set `skip_rows" in refusal("a.csv", text, **feed)


@pytest.mark.parametrize(
    "titles",
    [
        "Account,123\nFrom,2026-01-01\nTo,2026-01-31\n",
        "Staff,May,2026\n",
        "Heat,12.5,C\nRain,3,mm\n",
        "# by x, y, z\n",
    ],
)
def test_labelled_values_above_the_header_are_titles(load, titles):
    assert load("a.csv", titles + CLEAN, columns=CONTRACT)["rows_loaded"] == 2


@pytest.mark.parametrize(("packing", "padding"), [(bz2, b""), (lzma, b"\0" * 4)])
def test_every_stream_of_a_packed_file_counts(load, refusal, packing, padding):
    first, second = packing.compress(CLEAN.encode()), packing.compress(b"3,Cy,Hull\n" * 200_000)
    assert load("a.csv", first + padding + second)["rows_loaded"] == 200_002
    damaged = second[:30] + bytes([second[30] ^ 255]) + second[31:]
    assert "damaged" in refusal("b.csv", first + damaged)
    assert "cut short" in refusal("c.csv", first + second[:-5])


@pytest.mark.parametrize("method", ["DEFLATED", "BZIP2", "LZMA", "ZSTANDARD"])
def test_damage_in_a_zip_member_is_named(load, refusal, method):
    packed = zipped(("a.csv", CLEAN), method=getattr(zipfile, f"ZIP_{method}"))
    assert load("a.zip", packed)["rows_loaded"] == 2
    start = packed.index(b"a.csv") + len("a.csv")
    assert "damaged" in refusal("b.zip", packed[:start] + b"\xff" * 12 + packed[start + 12 :])


def test_a_bare_record_type_does_not_choose_the_separator(load):
    delivery = load("a.txt", "H|x\nD|1\nD|2\nD\n", format={"record_type": "D"}, max_rejects=1)
    assert (delivery["rows_loaded"], delivery["rows_rejected"]) == (2, 1)


@pytest.mark.parametrize("shortest", [1, 7, 8, 31, 32, 63, 64, 200])
def test_lines_of_any_length_keep_their_numbers_in_a_large_file(site, shortest):
    dice = random.Random(shortest)
    notes = [
        "\n".join("n" * (shortest + dice.randrange(9)) for _ in range(dice.choice([1, 1, 3])))
        for _ in range(2**19 // (shortest + 9))
    ]
    site.deliver("a.csv", "k" * 99 + ",note\n" + "".join(f'k,"{note}"\n' for note in notes))
    site.define(source="inbox/*.csv").run()
    lines = accumulate((note.count("\n") + 1 for note in notes), initial=2)
    assert site.rows("_line", "note") == list(zip(lines, notes, strict=False))
