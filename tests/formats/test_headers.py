"""Which row of a text file or a sheet is the header, and which other rows are no data."""

import pytest
from support import workbook

CONTRACT = {"id": "string", "name": "string", "sum": "string"}
ROWS = [["id", "name", "sum"], ["1", "Ann", "10"], ["2", "Bo", "20"]]


@pytest.fixture(params=["csv", "xlsx"])
def saved(request):
    def file(rows):
        text = "".join(",".join(row) + "\n" for row in rows)
        return f"a.{request.param}", text if request.param == "csv" else workbook(a=rows)

    return file


@pytest.mark.parametrize(
    ("above", "feed"),
    [
        ([["id", "name"], ["0", "Cy"], ["9", "Di"], []], {"columns": CONTRACT}),
        ([*[["8", "Cy", "1"]] * 5, []], {"columns": CONTRACT}),
        ([[f"p{n}", f"{n}"] for n in range(30)], {}),
    ],
)
def test_a_table_above_the_header_is_no_title(refusal, saved, above, feed):
    rows = [*above, *ROWS, *ROWS[1:] * 40]
    assert refusal(*saved(rows), **feed).startswith(("rows_above_header", "max_rejects"))


@pytest.mark.parametrize(
    "above",
    [
        [["#TYPE System.Object"]],
        [["SQL> select id", " name", " sum from t;"], []],
        [["Report:", "Sales", "North"], ["By:", "Ann", "Bo"], []],
        [["Account", "12"], ["Balance", "5"], ["Limit", "9"], []],
        [["name", "sum"], ["All", "30"], []],
        [*([f"Setting {n}", f"{n}"] for n in range(12)), []],
        [["name", "id", "Balance", "Unit"], ["Ann", "7", "100", "EUR"], []],
        [["Report:", "Sales"], [], ["Currency", "EUR"], ["Opening", "100"], ["Closing", "3"], []],
    ],
)
def test_titles_are_dropped(site, load, saved, above):
    load(
        *saved([*above, *ROWS, *ROWS[1:] * 19]),
        **({"columns": CONTRACT} if "id" in above[0] else {}),
    )
    assert site.rows("name") == [("Ann",)] * 20 + [("Bo",)] * 20


def test_a_wider_summary_is_not_loaded_in_place_of_the_table_above_it(refusal, saved):
    rows = [*ROWS, *ROWS[1:], [], ["least", "most", "mean", "count"], ["10", "20", "15", "4"]]
    assert refusal(*saved(rows)).startswith(("rows_above_header", "max_rejects"))


def test_a_first_row_with_no_value_is_no_header(refusal, saved):
    rows = [["", "name", "sum"], ["a", "Ann", "NA"], ["b", "Bo", "2"]]
    assert refusal(*saved(rows)).startswith("blank_column_name")


@pytest.mark.parametrize("row", ["2024-01-01,2024-01-05,Ann", "2001,Ann,Leeds", "1,Ann,2"])
def test_a_first_row_like_those_below_is_no_header(refusal, row):
    assert refusal("a.csv", f"{row}\n{row.replace('Ann', 'Bo')}\n").startswith("no_header")


@pytest.mark.parametrize("again", [ROWS[0], ["\ufeffid", "name", "sum"], ["SUM", "ID", "NAME"]])
@pytest.mark.parametrize("feed", [{}, {"columns": CONTRACT}])
def test_a_second_header_is_a_bad_row(site, load, saved, again, feed):
    load(*saved([*ROWS, *[ROWS[1]] * 200, again, ["name", "name", "name"]]), max_rejects=1, **feed)
    assert len(site.table()) == 203
    assert site.project.rejects("t")["line"].to_list() == [204]


def test_so_is_one_in_fixed_width_text(site, load):
    load("a.txt", "ID NAME\n1  Ann \nID NAME\n2  Bo  \n", format={"widths": [3, 4]}, max_rejects=1)
    assert site.rows("ID") == [("1",), ("2",)]


@pytest.mark.parametrize("underline", ["--,----,---", "---+------+----"])
def test_an_underline_and_a_row_of_spaces_are_no_rows(site, load, underline):
    load("a.csv", f"id,name,sum\n{underline}\n1,Ann,10\n , ,  \n-,-,-\n")
    assert site.rows("_line", "id") == [(3, "1"), (5, "-")]


@pytest.mark.parametrize("total", [["", "Total", "30"], [" " * 30 + "Total", "", "30"]])
def test_a_total_may_stand_in_any_column(refusal, saved, total):
    assert "skip_footer" in refusal(*saved([*ROWS, total]))


def test_an_empty_row_in_quotes_is_no_footer(site, load):
    load("a.csv", 'id,sum\n1,10\nTotal,10\n"",""\n', format={"skip_footer": 1})
    assert site.rows("id") == [("1",)]


def test_the_sheet_with_most_of_the_contract_comes_before_a_summary(site, load):
    load("a.xlsx", workbook(a=[["name", "count"], ["x", 2]], b=ROWS), columns=CONTRACT)
    assert site.rows("name") == [("Ann",), ("Bo",)]


def test_but_a_later_sheet_does_not_displace_one_with_only_some_columns(site, load):
    book = workbook(a=[["id", "name"], ["7", "Cy"]], b=[[*ROWS[0], "note"], ROWS[1]])
    load("a.xlsx", book, columns=CONTRACT | {"note": "string"}, drift="add")
    assert site.rows("name") == [("Cy",)]


def test_a_quote_that_closes_the_last_cell_is_no_empty_row(site, load):
    load("a.csv", 'id,note\n1,a\n2,"Parts,3\nTotal,5\n"\n')
    assert site.rows("note") == [("Parts,3\nTotal,5\n",), ("a",)]


@pytest.mark.parametrize(
    "text", ["Temp,Wind\n---,---\n3,4\n", "Rating\n---\nA\n", "a,b\nb,a\nc,d\n"]
)
def test_rows_that_are_only_like_an_underline_or_the_header_load(site, load, text):
    assert load("a.csv", text)["rows_loaded"] == 2


def test_pandas_row_numbers_are_left_out(site, saved):
    rows = [["", *ROWS[0]], *([str(number), *ROWS[1]] for number in range(200)), ["x", *ROWS[2]]]
    site.define(source="inbox/*", columns=CONTRACT, max_rejects=1).deliver(*saved(rows))
    site.run()
    assert site.rows(*CONTRACT) == [tuple(ROWS[1])] * 200
    assert site.project.rejects("t")["line"].to_list() == [202]


def test_any_other_index_is_named(refusal, saved):
    rows = [["", *ROWS[0]], ["0", *ROWS[1]], ["2", *ROWS[2]]]
    assert "index=False" in refusal(*saved(rows))


def test_a_layout_may_map_the_row_numbers(site):
    layouts = [{"name": "plain", "when": {"header": ["id"]}}, {"name": "n", "map": {"n": 1}}]
    site.define(source="inbox/*", layouts=layouts).deliver("a.csv", ",id\n0,7\n1,8\n")
    site.run()
    assert site.rows("n") == [("0",), ("1",)]
