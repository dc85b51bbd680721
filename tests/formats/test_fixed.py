"""Fixed-width text, as mainframes and database clients write it."""

import pytest

import forebay

COLUMNS = {"id": "integer", "name": "string", "amount": "integer"}
HEADLESS = {"widths": [4, 6, 6], "header": False}
FIELDS = [{"name": "id", "start": 1, "length": 4}, {"name": "amount", "start": 7, "length": 4}]


def test_fixed_width_counts_characters_and_sets_cut_lines_aside(site, load):
    text = "id name  sum\n1  Zoë    10\n\n2  Bo\n3  Cy     30 more\n4          5\n"
    format = {"widths": [3, 6, 3]}
    load(
        "a.txt",
        text,
        format=format,
        max_rejects=2,
        columns={"id": "integer", "name": "string", "sum": "integer"},
    )
    assert site.rows("_line", "id", "name", "sum") == [(2, 1, "Zoë", 10), (6, 4, None, 5)]
    assert site.project.rejects("t")["line"].to_list() == [4, 5]


def test_fixed_width_lines_may_have_lost_their_last_spaces(site, load):
    load("a.txt", "1 Ada\n2\n", format={"widths": [2, 8], "header": False})
    assert site.rows("Prop_0", "Prop_1") == [("1", "Ada"), ("2", None)]


def test_left_aligned_numbers_may_be_short(site, load):
    load("a.txt", "1   Ann   123456\n2   Bob   7\n", format=HEADLESS, columns=COLUMNS)
    assert site.rows("amount") == [(7,), (123456,)]


@pytest.mark.parametrize("amounts", [["012345"], ["    12", "   345"], ["123456"] * 100])
def test_a_line_that_is_cut_inside_its_last_number_is_a_bad_row(site, load, amounts):
    text = "".join(f"0001Ann   {one}\n" for one in amounts) + "0002Bob   123"
    load("a.txt", text, format=HEADLESS, columns=COLUMNS, max_rejects=1)
    assert site.rows("id") == [(1,)] * len(amounts)
    assert site.project.rejects("t")["value"].to_list() == ["0002Bob   123"]


@pytest.mark.parametrize("before", [0, 1, 200])
@pytest.mark.parametrize(("encoding", "name"), [("utf-8", "José"), ("shift_jis", "山田")])
@pytest.mark.parametrize("in_bytes", [True, False])
def test_widths_in_bytes_are_noticed_and_read(site, load, before, encoding, name, in_bytes):
    cell = name.encode(encoding).ljust(6) if in_bytes else name.ljust(6).encode(encoding)
    data = b"0001Ann   120000\n" * before + b"0002" + cell + b"120000\n"
    format = HEADLESS | {"encoding": encoding}
    delivery = load("a.txt", data, format=format, columns=COLUMNS)
    if in_bytes:
        assert "`widths_in: bytes`" in delivery["reasons"][0]["message"]
        load("a.txt", data, format=format | {"widths_in": "bytes"}, columns=COLUMNS)
    assert site.rows("id", "name", "amount") == [(1, "Ann", 120000)] * before + [(2, name, 120000)]


def test_a_header_in_bytes_and_a_border_inside_a_character(site, load):
    text = "Größe Zahl\nZoë    12\nabcdefgé12\n"
    load("a.txt", text, format={"widths": [8, 4], "widths_in": "bytes"}, max_rejects=1)
    assert site.rows("Größe", "Zahl") == [("Zoë", "12")]
    assert site.project.rejects("t")["value"].to_list() == ["abcdefgé12"]


@pytest.mark.parametrize("width", [6, 8])
def test_a_trimmed_line_is_not_cut_by_bytes_where_it_happens_to_fit(site, load, width):
    format = {"widths": [7, 4, width], "header": False}
    format |= {"widths_in": "characters"} if width == 6 else {}
    load("a.txt", "Miller 1200Berlin\nMüller 3400Essen\n", format=format)
    assert site.rows("Prop_1", "Prop_2") == [("1200", "Berlin"), ("3400", "Essen")]


@pytest.mark.parametrize("last", [["012345", "AB1"], ["0.1234", "123.45", "7.5"]])
def test_codes_and_fractions_may_be_aligned_to_the_left(site, load, last):
    load("a.txt", "".join(f"0001Ann   {one}\n" for one in last), format=HEADLESS)
    assert site.rows("Prop_2") == sorted((one,) for one in last)


def test_a_mainframe_ends_lines_with_nl(site, load):
    data = "0001xx0100\x850002xx0200\x85".encode("cp037")
    load("a.dat", data, format={"encoding": "cp037", "fields": FIELDS})
    assert site.rows("id", "amount") == [("0001", "0100"), ("0002", "0200")]


def test_records_without_line_ends_are_not_dropped(refusal):
    assert "no_line_ends" in refusal("a.dat", "0001xx01000002xx0200", format={"fields": FIELDS})


def test_fields_fill_the_columns_that_they_are_named_after(site, load):
    columns = {"amount": "integer", "id": "integer"}
    load("a.dat", "0001xx0100\n", format={"fields": FIELDS}, columns=columns)
    assert site.rows("id", "amount") == [(1, 100)]
    forebay.assert_same("inbox/a.dat", "t", folder=site.folder)


def test_fields_with_other_names_fill_the_columns_in_order(site, load):
    load("a.dat", "0001xx0100\n", format={"fields": FIELDS}, columns=dict.fromkeys(["id", "sum"]))
    assert site.rows("id", "sum") == [("0001", "0100")]


def test_a_record_type_in_another_case_is_not_taken_for_no_rows(refusal):
    format = {"record_type": "D", "widths": [1, 4]}
    assert "another letter case" in refusal("a.dat", "H2026\nd0001\n", format=format)


@pytest.mark.parametrize(
    ("title", "underline"),
    [("BALANCES BY CUSTOMER\n\n", ""), ("BALANCES BY CUSTOMER\n", "--- ----- ------\n")],
)
def test_a_title_and_an_underline_are_no_rows(site, load, title, underline):
    text = f"{title}ID  NAME  AMOUNT\n{underline}1   Ann       10\n"
    load("a.txt", text, format={"widths": [4, 6, 6]})
    assert site.rows("ID", "NAME", "AMOUNT") == [("1", "Ann", "10")]


def test_a_line_that_may_be_a_title_or_the_header_needs_skip_rows(refusal):
    text = "BALANCES BY CUST\nID  NAME  AMOUNT\n1   Ann       10\n"
    assert "`skip_rows: 1`" in refusal("a.txt", text, format={"widths": [4, 6, 6]})


def test_names_may_fill_their_columns(site, load):
    load("a.txt", "CODENAME  CITY\nA1  Ann   Hull\n", format={"widths": [4, 6, 4]})
    assert site.rows("CODE", "NAME", "CITY") == [("A1", "Ann", "Hull")]


@pytest.mark.parametrize("footer", ["Total         30", "(1 rows affected)"])
def test_a_footer_is_a_bad_row_until_skip_footer_says(site, load, refusal, footer):
    text, format = f"ID    NAME   SUM\n1     Ann     30\n{footer}\n", {"widths": [6, 4, 7]}
    assert "skip_footer" in refusal("a.txt", text, format=format)
    load("a.txt", text, format=format | {"skip_footer": 1})
    assert site.rows("ID") == [("1",)]
