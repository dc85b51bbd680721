"""The sum in a trailer record."""

import pytest

import forebay

TRAILER = {"pattern": r"T;(?P<sum>.+)", "sum_of": "amount"}
FORMAT = {"trailer": TRAILER, "separator": ";"}


def file_of(amounts, total, header="id;amount\n"):
    return header + "".join(f"{at};{one}\n" for at, one in enumerate(amounts)) + f"T;{total}\n"


@pytest.mark.parametrize(
    ("amounts", "total"),
    [
        (["1", "0.0000000000001", "0.9999999999999"], "2"),
        (["1", "", " ", "-0.123456789012345678"], "0.876543210987654322"),
        (["1e-30", "1e30", "-1e30"], "0." + "0" * 29 + "1"),
        (["9" * 26] * 3, str(3 * int("9" * 26))),
        (["9" * 38, "9" * 38, "-2e38"], "-2"),
        ([], "0"),
    ],
)
def test_every_digit_counts(load, amounts, total):
    assert load("a.csv", file_of(amounts, total), format=FORMAT)["status"] == "loaded"


def test_fine_digits_are_read_with_the_marks_of_the_feed(load):
    text = file_of(["1.000,0000000000001", "NA", "1"], "1.001,0000000000001")
    marks = {"decimal": ",", "thousands": ".", "null_values": "NA"}
    assert load("a.csv", text, format=FORMAT | marks)["status"] == "loaded"


def test_fine_digits_in_json(load):
    text = '{"amount": 0.0000000000001}\n{"amount": 1}\nT;1.0000000000001\n'
    assert load("a.jsonl", text, format={"trailer": TRAILER})["status"] == "loaded"


def test_a_total_that_leaves_out_a_fine_cell_is_wrong(refusal):
    found = refusal("a.csv", file_of(["1", "5.0000000000001"], "1"), format=FORMAT)
    assert "adds up to 6.0000000000001, and the trailer states 1." in found


@pytest.mark.parametrize("cell", ["5 EUR", "NaN", "1e99999", "1" * 200])
def test_a_cell_that_is_no_number_proves_no_total(refusal, cell):
    found = refusal("a.csv", file_of(["1", cell], "1"), format=FORMAT, max_rejects=1)
    assert found.startswith("control_total: Line 3")
    assert "null_values" in found


def test_a_broken_row_is_named_when_the_total_is_off(refusal):
    assert "line 3" in refusal("a.csv", file_of(["1", "2;x", "3"], "6"), format=FORMAT)


@pytest.mark.parametrize(
    ("header", "sum_of", "feed"),
    [
        ("id;Betrag\n", "amount", {}),
        ("id;amount\n", "betrag", {}),
        ("", "amount", {"layouts": [{"name": "a", "format": {"header": False}}]}),
        ("id;x\n", "amount", {"layouts": [{"name": "a", "map": {"id": 1, "amount": "x"}}]}),
    ],
)
def test_sum_of_may_name_a_column_of_the_contract(load, header, sum_of, feed):
    columns = {"id": "integer", "amount": {"type": "integer", "aliases": ["betrag"]}}
    format = {**FORMAT, "trailer": {**TRAILER, "sum_of": sum_of}}
    for total, status in [(12, "loaded"), (1, "quarantined")]:
        text = file_of([5, 7], total, header)
        found = load(f"{total}.csv", text, columns=columns, format=format, **feed)
        assert found["status"] == status


def test_a_comparison_finds_the_summed_column_by_its_alias(site):
    columns = {"id": "integer", "amount": {"type": "integer", "aliases": ["betrag"]}}
    path = site.deliver("a.csv", file_of([5, 7], 12, "id;Betrag\n"))
    site.define(source="inbox/*", format=FORMAT, columns=columns).run()
    assert forebay.compare(path, "t", project=site.project).equal == 2


def test_a_loaded_file_whose_numbers_add_up_stays_readable(site, load):
    """Earlier versions left out the cells that they could not read, as `null_values` does here."""
    load("a.csv", file_of(["1", "NA"], "1"), format=FORMAT | {"null_values": "NA"})
    assert site.define(source="inbox/*", format=FORMAT).project.rebuild("t").exit_code == 0
    assert site.project.verify().exit_code == 0


@pytest.mark.parametrize("kind", [{}, {"widths": [2, 2]}, {"record_type": "D"}])
def test_a_trailer_tells_a_quiet_day_from_lost_rows(site, kind):
    format = {"skip_rows": 1, "header": False, "trailer": {"pattern": r"T,(?P<rows>\d+)"}, **kind}
    site.define(source="inbox/*", format=format, columns={"a": "string", "b": "string"})
    site.deliver("a.dat", "H,1\nT,0\n")
    site.deliver("b.dat", "H,2\nT,5\n")
    site.run()
    assert site.statuses() == [("a.dat", "loaded"), ("b.dat", "quarantined")]
    assert site.cli("compare", "inbox/a.dat", "t").returncode == 0
    assert "counts 5 rows" in site.cli("compare", "inbox", "t").stderr
