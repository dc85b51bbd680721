"""`init` writes a project that `run` accepts as it stands."""

import csv
import gzip
import json
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal

import openpyxl
import polars as pl
import pytest
from database_services import PASSWORD
from support import public_data

import forebay
from forebay.definition.loader import load_definition
from forebay.errors import UsageError
from forebay.report.discoveries import proposal_lines
from forebay.report.terminal import render


def init(site, files=(), source=None, **options):
    """The feeds that the written file defines, and everything that `init` said."""
    for name, content in dict(files).items():
        site.deliver(name, content)
    path = site.folder / "forebay.yaml"
    proposal = forebay.init(source or site.folder / "inbox", path, **options)
    return load_definition(path, {}, None).feeds, render(proposal_lines(proposal))


def sources(feeds):
    return {name: feed.source.path.removeprefix("inbox/") for name, feed in feeds.items()}


@pytest.mark.parametrize(
    ("names", "pattern"),
    [
        (["a_2026-01-01.csv", "a_20260102.csv"], "a_{date}.csv"),
        (["01-02-2026.csv", "01-13-2026.csv"], "{date:%m-%d-%Y}.csv"),
        (["a 1.2.2026.txt", "a 13.10.2026.txt"], "a {date:%-d.%-m.%Y}.txt"),
        (["a_01022026.csv", "a_02022026.csv"], "a_*.csv"),
        (["a_20260101_235959.csv"], "a_{date:%Y%m%d_%H%M%S}.csv"),
        (["a_2026-01.csv", "a_2026-02.csv"], "a_{date:%Y-%m}.csv"),
        (["2026/01/02/a.csv", "2026/01/03/a.csv"], "{date:%Y/%m/%d}/a.csv"),
        (["day=2026-01-02/part-1.csv", "day=2026-01-02/part-2.csv"], "day={date}/part-*.csv"),
        (["a_north_2026-01-01.csv", "a_south_2026-01-01.csv"], "a_*_{date}.csv"),
        (["a_2026-01-01.csv", "a_2026-01-02.TXT"], "a_{date}.*"),
        (["north.csv", "south.csv"], "*.csv"),
        (["north/sales.csv", "south/sales.csv"], "*/sales.csv"),
        (["sales.csv", "2025/sales.csv"], "**/sales.csv"),
        (["a_10000001.csv", "a_10000002.csv", "a_19991231.csv"], "a_*.csv"),
        (["${a} {date}: #.csv"], "*{a} *date}: #.csv"),
    ],
)
def test_patterns(site, names, pattern):
    feeds, _ = init(site, {name: f"id,name\n{at},x\n" for at, name in enumerate(names)})
    assert list(sources(feeds).values()) == [pattern]
    assert site.run().exit_code == 0
    assert site.rows("id", feed=next(iter(feeds))) == [(at,) for at in range(len(names))]


def test_files_are_sorted_into_feeds(site):
    files = {"customers_2026-01-01.csv": "id,name\n1,a", "suppliers_2026-01-01.csv": "id,name\n2,b"}
    files |= {
        "t1.csv": "a,b\n1,2",
        "t2.csv": "c,d\n1,2",
        "README.md": "# Hello",
        "junk.bin": b"\0\1",
    }
    feeds, said = init(site, files)
    assert sources(feeds) == {
        "customers": "customers_{date}.csv",
        "suppliers": "suppliers_{date}.csv",
        "t1": "t1.csv",
        "t2": "t2.csv",
    }
    assert "README.md" in said and "junk.bin" in said
    assert site.run().exit_code == 0


def test_two_layouts_and_an_empty_file_are_one_feed(site):
    files = {"old.prd": "Name\tAge\tDepartment\nAnn\t30\tHR\n", "none.prd": ""}
    feeds, said = init(site, files | {"new.prd": "ID\tName\tAge\tDepartment\n7\tBo\t41\tIT\n"})
    assert sources(feeds) == {"inbox": "*.prd"}
    assert "none.prd will be quarantined" in said
    assert site.run().exit_code == 1
    assert site.rows("ID", "Name", "Age", feed="inbox") == [(None, "Ann", 30), (7, "Bo", 41)]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "-20", " 3.0"], [1, -20, 3]),
        (["123", "00123"], None),
        (["+4420", "4421"], None),
        (["12E3", "45"], None),
        (["1", "9" * 20], None),
        (["1", "NA"], None),
        (["1.50", "20"], [Decimal("1.5"), Decimal(20)]),
        (["0.1", "0.30000000000000004", "1e-7"], [0.1, 0.30000000000000004, 1e-7]),
        (["0.1", "0.1234567890123456789"], [Decimal("0.1"), Decimal("0.1234567890123456789")]),
        (["1.234,50", "7,25"], [Decimal("1234.5"), Decimal("7.25")]),
        (["1,234", "5,678"], None),
        (["true", "FALSE"], [True, False]),
        (["2024-01-31", "1 Feb 2024"], [date(2024, 1, 31), date(2024, 2, 1)]),
        (["03/04/2024", "13/04/2024"], [date(2024, 4, 3), date(2024, 4, 13)]),
        (["03/04/2024", "05/04/2024"], None),
        (["1.2.10", "1.13.10"], None),
        (["1/13/2024 1:05 PM"], [datetime(2024, 1, 13, 13, 5, tzinfo=UTC)]),
        (["2024-01-31 10:00:00.1234567"], None),
    ],
)
def test_types_come_from_every_file_and_never_narrow(site, cells, expected):
    files = {f"t_2026-01-0{at}.csv": f"id;value\n{at};{cell}\n" for at, cell in enumerate(cells, 1)}
    init(site, files)
    assert site.run().exit_code == 0
    got = [value for _, value in site.rows("id", "value")]
    assert [(type(one), one) for one in got] == [(type(one), one) for one in expected or cells]


def test_the_last_row_of_a_long_file_counts(site):
    feeds, _ = init(site, {"t.csv": "id,zip\n" + "1,1\n" * 50_000 + "2,01\n"})
    assert [column.type for column in feeds["t"].columns.values()] == ["integer", "string"]


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("id,name\n1,Zoë\n2,b\n".encode("cp1252"), ("id", "name")),
        ("id\tname\n1\tZoë\n2\tb\n".encode("utf-16"), ("id", "name")),
        ("1,Zoë\n2,b\n", ("Prop_0", "Prop_1")),
        ("id~name\n1~Zoë\n2~b\n", ("id", "name")),
        (",name\n1,Zoë\n2,b\n", ("Prop_0", "name")),
        ("n,n\n1,Zoë\n2,b\n", ("n", "Prop_1")),
        ('id,name,note\n1,Zoë,"a \\"b\\", c"\n2,b,\n', ("id", "name")),
        ('{"id": 1, "name": "Zoë"}\n{"id": 2, "name": "b", "more": [1]}', ("id", "name")),
    ],
)
def test_dialects(site, content, columns):
    init(site, {"t.jsonl" if content[0] == "{" else "t.txt": content})
    assert site.run().exit_code == 0
    assert site.rows(*columns) == [(1, "Zoë"), (2, "b")]


def test_a_file_that_differs_gets_a_layout(site):
    init(site, {"t_1.csv": "id,name\n1,é\n".encode("cp1252"), "t_2.csv": "id,name\n2,é\n"})
    assert site.run().exit_code == 0
    assert site.rows("id", "name") == [(1, "é"), (2, "é")]


def test_a_lone_row_is_not_taken_for_a_header(site):
    init(site, {"t1.csv": "1,Ann\n2,Bo\n", "t2.csv": "3,Cy\n"})
    assert site.run().exit_code == 0
    assert site.rows("Prop_0") == [(1,), (2,), (3,)]


def test_a_mistyped_date_does_not_split_the_feed(site):
    days = ("0110", "0111", "0112", "0132", "0230")
    feeds, said = init(site, {f"t_2026{day}.csv": f"id\n{day}\n" for day in days})
    assert sources(feeds) == {"t": "t_{date}.csv"}
    assert said.count("will be quarantined") == 2


def test_a_footer_is_named(site):
    assert "skip_footer: 1" in init(site, {"t.csv": "id,n,m\n1,2,3\n2,3,4\n2 rows\n"})[1]


def test_forebays_own_files_are_no_deliveries(site):
    for at, name in enumerate(["north.json", "south.json"]):
        (site.folder / name).write_text(json.dumps([{"id": at}]))
    init(site, source=site.folder)
    assert sorted(one.name for one in site.run().deliveries) == ["north.json", "south.json"]


def test_each_sheet_is_a_feed(site):
    book = openpyxl.Workbook()
    for title, rows in {"Orders": [["id"], [1], [2]], "Items": [["sku"], ["007"]]}.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(site.deliver("t.xlsx", ""))
    feeds, _ = init(site)
    assert (list(feeds), site.run().exit_code) == (["t_orders", "t_items"], 0)
    assert site.rows("id", feed="t_orders") == [(1,), (2,)]
    assert site.rows("sku", feed="t_items") == [("007",)]


def test_the_rows_of_a_json_document_are_found(site):
    one = {"site": "a", "data": {"rows": [{"id": 1}, {"id": 2}]}}
    two = {"users": [{"user": 1}], "groups": [{"group": 5}, {"group": 6}]}
    feeds, _ = init(site, {"t.json": json.dumps(one), "u.json": json.dumps(two)})
    assert (list(feeds), site.run().exit_code) == (["t", "u_users", "u_groups"], 0)
    assert site.rows("site", "id") == [("a", 1), ("a", 2)]
    assert site.rows("group", feed="u_groups") == [(5,), (6,)]
    assert "users" not in site.table("u_groups").columns


def test_the_marks_of_numbers_in_text_are_not_those_of_json_numbers(site):
    rows = [{"rate": 1.234, "price": "1.250,5"}, {"rate": 2.125, "price": "7,25"}]
    init(site, {"t.jsonl": "\n".join(map(json.dumps, rows))})
    assert site.run().exit_code == 0
    assert site.rows("rate", "price") == [(Decimal("1.234"), 1250.5), (Decimal("2.125"), 7.25)]


def test_rows_under_a_key_with_a_dot_are_found(site):
    init(site, {"t.json": json.dumps({"v1.0": {"a.b": [{"id": 1}, {"id": 2}]}})})
    assert site.run().exit_code == 0
    assert site.rows("id") == [(1,), (2,)]


def test_numbers_from_several_formats_stay_numbers(site):
    files = {"t_20260101.csv": "a,b\n2.25,1.50", "t_20260102.jsonl": '{"a": 2, "b": 3}'}
    init(site, files | {"t_20260103.parquet": pl.DataFrame({"a": [0.5], "b": [4]})})
    assert site.run().exit_code == 0
    assert site.rows("a", "b") == [(0.5, Decimal(4)), (2.0, Decimal(3)), (2.25, Decimal("1.5"))]


def test_any_column_name(site):
    names = ["no", "a: b", "#", "^x$", "*", "${env:HOME}", "_line", "1st", 'q"', "a\nb", "😀", "<<"]
    site.deliver("t.parquet", pl.DataFrame({name: [at] for at, name in enumerate(names)}))
    init(site)
    assert site.run().exit_code == 0
    names[6] = "source_line"
    assert site.rows(*names) == [tuple(range(len(names)))]


def test_renames_and_the_key(site):
    old = "Shop,Day,Name,start_date\n1,1,Ann,x\n1,2,Bob,x\n2,1,Cid,x\n2,2,Ann,x\n"
    new = old.replace("Name,start_date", "Owner,end_date")
    feeds, said = init(site, {"t_2026-01-01.csv": old, "t_2026-01-02.csv": new})
    assert {name: column.aliases for name, column in feeds["t"].columns.items()} == {
        "Shop": (),
        "Day": (),
        "Owner": ("Name",),
        "end_date": (),
        "start_date": (),
    }
    assert "likely key: Shop, Day" in said
    assert (feeds["t"].mode, site.run().exit_code) == ("append", 0)


def test_the_command_never_overwrites_unasked(site):
    site.deliver("t.csv", "id\n1\n")
    (site.folder / "forebay.yaml").write_text("mine")
    refused = site.cli("init", "inbox")
    assert refused.returncode == 2 and "--force" in refused.stderr
    assert (site.folder / "forebay.yaml").read_text() == "mine"
    done = site.cli("init", "inbox", "--force", "--json", "--format", "trim=true")
    assert json.loads(done.stdout)["feeds"][0]["source"] == "inbox/t.csv"
    assert site.run().exit_code == 0


def test_nothing_to_load(site):
    with pytest.raises(UsageError, match="no file to load"):
        init(site)
    pl.DataFrame({"a": [1]}).write_delta(site.folder / "inbox")
    with pytest.raises(UsageError, match="Delta table"):
        init(site)
    assert not (site.folder / "forebay.yaml").exists()


def test_a_bucket(site, minio, monkeypatch):
    settings = minio.connection
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", settings["access_key_id"])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", settings["secret_access_key"])
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    monkeypatch.setenv("AWS_ENDPOINT_URL", minio.endpoint)
    url = f"{minio.bucket()}/in"
    for day in (1, 2):
        minio.put(f"{url}/t_2026-01-0{day}.csv", f"id,name\n{day},x\n")
    feeds, _ = init(site, source=url)
    assert feeds["t"].source.path == f"{url}/t_{{date}}.csv"
    assert site.run().exit_code == 0
    assert site.rows("id") == [(1,), (2,)]
    assert len(forebay.inspect(url).to_json()["childItems"]) == 2
    assert forebay.inspect(f"{url}/t_2026-01-01.csv").to_json()["columnCount"] == 2
    assert forebay.inspect(f"{url}/none.csv").to_json()["exists"] is False


def test_a_whole_database(site, database, monkeypatch):
    monkeypatch.setenv("FOREBAY_PASSWORD", PASSWORD)
    database.sql(
        "CREATE TABLE sales (shop INT, item INT, cost INT, PRIMARY KEY (shop, item))",
        "CREATE TABLE notes (note VARCHAR(9))",
        "CREATE TABLE unused (id INT PRIMARY KEY)",
        "INSERT INTO sales VALUES (1, 1, 5), (1, 2, 6)",
        "INSERT INTO notes VALUES ('a')",
    )
    feeds, _ = init(site, source=database.url)
    assert {name: (feed.mode, feed.key) for name, feed in feeds.items()} == {
        "notes": ("replace", ()),
        "sales": ("history", ("shop", "item")),
        "unused": ("history", ("id",)),
    }
    assert site.run().exit_code == 0
    assert site.rows("item", "cost", feed="sales") == [(1, 5), (2, 6)]


def test_a_password_is_not_written_down(site, postgres, monkeypatch):
    postgres.sql("CREATE TABLE t (id INT)", "INSERT INTO t VALUES (1)")
    monkeypatch.setenv("SHOP_PASSWORD", PASSWORD)
    _, said = init(site, source=postgres.url)
    text = (site.folder / "forebay.yaml").read_text()
    assert PASSWORD not in text + said and "${env:SHOP_PASSWORD}" in text
    assert site.run().exit_code == 0


@pytest.mark.parametrize("login", ["slash:{}@", "slash@"])
def test_nor_is_one_with_a_slash_or_in_an_option(site, mariadb, monkeypatch, login):
    secret = "Xk9/Qz7vv2w"
    mariadb.sql(
        "CREATE TABLE t (id INT INVISIBLE AUTO_INCREMENT PRIMARY KEY, n INT)",
        "INSERT INTO t VALUES (1)",
        f"GRANT SELECT ON * TO slash@'127.0.0.1' IDENTIFIED BY '{secret}'",
    )
    url = f"mysql://{login.format(secret)}{mariadb.url.rpartition('@')[2]}"
    monkeypatch.setenv("FOREBAY_PASSWORD", secret)
    _, said = init(site, source=url if secret in url else f"{url}?passwd={secret}")
    assert "Qz7" not in (site.folder / "forebay.yaml").read_text() + said
    assert site.run().exit_code == 0


def test_a_sqlite_file_by_its_path(site):
    with closing(sqlite3.connect(site.folder / "shop.db")) as database:
        database.executescript('CREATE TABLE "a/b" (id INTEGER); INSERT INTO "a/b" VALUES (1)')
    feeds, _ = init(site, source=site.folder / "shop.db")
    assert feeds["a_b"].source.database == "sqlite:///shop.db"
    assert site.run().exit_code == 0


def test_five_layouts_and_four_date_spellings(site):
    folder = public_data("jhu_daily")
    feeds, _ = init(site, source=folder)
    assert list(feeds) == ["jhu_daily"]
    assert site.run().exit_code == 0
    rows = [
        row
        for path in folder.glob("*.csv")
        for row in csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines())
    ]
    table = site.table("jhu_daily")
    assert len(table) == len(rows)
    assert table["Confirmed"].sum() == sum(int(row["Confirmed"] or 0) for row in rows)
    assert table["Last_Update"].dtype == pl.Datetime("us", "UTC")
    assert table["Last_Update"].null_count() == table["Country_Region"].null_count() == 0
    assert len(feeds["jhu_daily"].columns) == 14


@pytest.mark.parametrize(
    ("files", "column", "values"),
    [
        (
            {"2026-01-01/a.csv": "n,v\n1,é\n".encode("cp1252"), "2026-01-02/a.csv": "n,v\n2,é\n"},
            "v",
            {"é"},
        ),
        ({"a.csv": "_line,source_line\n1,2\n"}, "source_line", {2}),
        ({"caf\udce9.csv": "n,v\n1,a\n"}, "v", {"a"}),
        (
            {
                "a1.parquet": pl.DataFrame({"v": [b"\xff"]}),
                "a2.parquet": pl.DataFrame({"v": ["x"]}),
            },
            "v",
            {b"\xff", b"x"},
        ),
        (
            {"a1.parquet": pl.DataFrame({"v": [[1]]}), "a2.parquet": pl.DataFrame({"v": ["x"]})},
            "v",
            {"[1]", "x"},
        ),
    ],
)
def test_awkward_files_load_as_they_are(site, files, column, values):
    (feed,), _ = init(site, files)
    assert site.run().exit_code == 0
    assert set(site.table(feed)[column]) == values


def test_a_table_with_one_of_forebays_names_loads(site):
    with closing(sqlite3.connect(site.folder / "s.db")) as database, database:
        database.execute("create table h (id integer primary key, _valid_from text)")
        database.execute("insert into h values (1, 'x')")
    init(site, source=site.folder / "s.db")
    assert site.run().exit_code == 0
    assert site.rows("id", "source_valid_from", feed="h") == [(1, "x")]


def test_a_json_document_with_no_rows_takes_the_settings_of_the_others(site):
    days = {f"f_2026-01-0{n}.json": json.dumps({"page": 1, "rows": [{"id": n}]}) for n in (1, 2)}
    feeds, _ = init(site, days | {"f_2026-01-03.json": '{"page": 1, "rows": []}'})
    assert feeds["f"].format.records == "rows" and not feeds["f"].layouts
    site.run()
    assert site.rows("id", feed="f") == [(1,), (2,)]


UUID = "0f8fad5b-d9cb-469f-a165-70867728950e"


def numbered(names):
    return {name: f"id,v\n{at},x\n" for at, name in enumerate(names)}


@pytest.mark.parametrize(
    ("names", "later"),
    [
        (["2026/01/o_2026-01-30.csv", "2026/01/o_2026-01-31.csv"], "2027/02/o_2027-02-01.csv"),
        (["2026-01/o_2026-01-30.csv"], "2026-02/o_2026-02-01.csv"),
        (["January/o_2026-01-30.csv"], "February/o_2026-02-01.csv"),
        (["o_2026-01-01_2026-01-07.csv"], "o_2026-02-01_2026-02-07.csv"),
        (["o_20260130_001.csv", "o_20260131_001.csv"], "o_20260131_002.csv"),
        (["o_20260130_1800.csv"], "o_20260131_0600.csv"),
        (["o_20260130T1800.csv"], "o_20260131T0600.csv"),
        (["o_20260130_part1.csv"], "o_20260130_part2.csv"),
        ([f"part-00000-{UUID}-c000.csv"], f"part-00001-{UUID.replace('f', '1')}-c001.csv"),
        (["year=2025/month=12/day=31/o.csv"], "year=2026/month=1/day=1/o.csv"),
        (["year=2025/month=12/day=31/o.csv"], "year=2026/month=01/day=01/o.csv"),
        (["2026/1/30/o.csv", "2026/1/31/o.csv"], "2026/2/1/o.csv"),
        (["o_31.12.2025.csv"], "o_1.1.2026.csv"),
        (["o_01.02.2026.csv", "o_02.02.2026.csv"], "o_01.03.2027.csv"),
    ],
)
def test_later_files_load_too(site, names, later):
    (feed,), _ = init(site, numbered(names))
    site.deliver(later, "id,v\n99,x\n")
    assert site.run().exit_code == 0
    assert site.rows("id", feed=feed) == [(at,) for at in (*range(len(names)), 99)]


@pytest.mark.parametrize(
    ("asked", "name", "pattern"),
    [
        ("*/s_*.csv", "a/s_2026-01-01.csv", "*/s_{date}.csv"),
        ("**/s_*.csv", "a/b/s_2026-01-01.csv", "**/s_{date}.csv"),
        ("*/*/s.csv", "a/2026-01-01/s.csv", "*/{date}/s.csv"),
        ("s_*.csv", "s_north.csv", "s_*.csv"),
        ("", "sp500_v2_2026-01-01.csv", "sp500_v2_{date}.csv"),
    ],
)
def test_a_pattern_is_as_wide_as_was_asked(site, asked, name, pattern):
    feeds, _ = init(site, numbered([name]), f"{site.folder}/inbox/{asked}")
    assert list(sources(feeds).values()) == [pattern]


def test_copies_are_left_out_and_named(site):
    copies = ["o_2026-01-01.csv.gz", "o_2026-01-02 (1).csv", "o_2026-01-02.csv.bak"]
    files = numbered(["o_2026-01-01.csv", "o_2026-01-02.csv"])
    files |= dict.fromkeys(copies, files["o_2026-01-02.csv"] + "7,y\n")
    files[copies[0]] = gzip.compress(files["o_2026-01-01.csv"].encode())
    feeds, said = init(site, files)
    assert sources(feeds) == {"o": "o_{date}.csv"}
    assert f"Check: Left out as copies: {', '.join(copies)}" in said
    assert site.run().exit_code == 0
    assert site.rows("id", feed="o") == [(0,), (1,)]


def test_a_copy_that_the_pattern_must_take_is_named(site):
    names = ["o_20260101_1.csv", "o_20260101_2.csv", "o_20260101_2 (1).csv"]
    files = numbered(names[:2])
    assert f"look like copies: {names[2]}" in init(site, files | {names[2]: files[names[1]]})[1]


def test_a_file_that_is_only_named_like_a_copy_loads(site):
    feeds, _ = init(site, {"2026-01-01/a.csv": "id\n1\n", "2026-01-01/a (1).csv": "n,m\n2,3\n"})
    assert site.run().exit_code == 0 and [site.table(one).height for one in feeds] == [1, 1]


@pytest.mark.parametrize(
    ("names", "asked", "found"),
    [
        (["store7_Jan_2024.csv", "store9_Jan_2024.csv"], "", {"store_jan": "store*_Jan_*.csv"}),
        (["r_0420_2026-01-01.csv"], "", {"r_0420": "r_0420_{date}.csv"}),
        (["sales.csv"], "*.csv", {"sales": "*.csv"}),
        (["table=a/x.csv", "table=b/y.csv"], "", {"x": "table=a/x.csv", "y": "table=b/y.csv"}),
    ],
)
def test_codes_and_names_in_paths_are_kept(site, names, asked, found):
    assert sources(init(site, numbered(names), f"{site.folder}/inbox/{asked}")[0]) == found


def test_headers_that_share_no_name_are_kept_above_numbers(site):
    files = {"t_2026-01-01.csv": "No,Who\n1,ann\n", "t_2026-01-02.csv": "id,name\n2,bo\n"}
    assert init(site, files)[0]["t"].format.has_header


def test_files_named_for_months_share_their_dates_order(site):
    _, said = init(site, {"t_january.csv": "d\n13/01/2026\n", "t_march.csv": "d\n04/03/2026\n"})
    site.run()
    assert site.rows("d") == [(date(2026, 1, 13),), (date(2026, 3, 4),)] and "Check" not in said


def test_joining_files_of_different_names_is_said(site):
    _, said = init(site, numbered(["erp_invoices_2026-01-01.csv", "erp_refunds_2026-01-01.csv"]))
    assert "load into one table" in said


def test_the_partitions_of_a_dataset_are_one_feed(site):
    names = [f"sales/region={one}/dt=2026-01-01/part-0.csv" for one in ("eu", "us")]
    feeds, _ = init(site, numbered(names))
    assert sources(feeds) == {"sales": "sales/region=*/dt={date}/part-*.csv"}


@pytest.mark.parametrize(
    ("contents", "values"),
    [
        (["k;v\n1;1,50\n", "k,v\n2,1.500\n"], ["1,50", "1.500"]),
        (["k;v\n1;1,50\n", 'k,v\n2,"1,500"\n'], ["1,50", "1,500"]),
        (["k,v\n1,1.50\n", "k;v\n2;1,500\n"], ["1.50", "1,500"]),
        (["k;price;v\n1;12,14;51.507\n"], ["51.507"]),
        (["k;price;v\n1;1.060,15;1.500\n"], [1500]),
        (["k;v\n1;1.234\n2;950\n"], ["1.234", "950"]),
        (["k;v\n1;1,50\n", "k;v\n2;1.500\n"], [Decimal("1.5"), Decimal(1500)]),
        (["k;price;v\n1;1,50;1,500\n"], [Decimal("1.5")]),
        (["k;price;v\n1;1.50;1.500\n"], [Decimal("1.5")]),
        (['k,price,v\n1,1.50,"1,500"\n'], [1500]),
        (["k,v\n1,51.507\n"], [Decimal("51.507")]),
    ],
)
def test_no_number_is_out_by_a_thousand(site, contents, values):
    _, said = init(site, {f"t_2026-01-0{at}.csv": one for at, one in enumerate(contents, 1)})
    assert site.run().exit_code == 0
    assert [value for _, value in site.rows("k", "v")] == values
    assert ("Check: v stays text" in said) == isinstance(values[0], str)


def test_one_series_does_not_decide_the_dates_of_another(site):
    files = {"t_uk_20260131.csv": "d\n13/01/2026\n", "t_us_20260131.csv": "d\n01/05/2026\n"}
    assert "Check: d stays text" in init(site, files)[1]
    assert site.run().exit_code == 0
    assert site.rows("d") == [("01/05/2026",), ("13/01/2026",)]


def test_codes_that_would_become_one_number_are_named(site):
    _, said = init(site, {"t.csv": "icd,price\n250.1,12.5\n250.10,3.20\n"})
    assert "icd has 250.1 and 250.10" in said and "price has" not in said


def test_a_rename_is_not_decided_by_one_odd_file(site):
    wide, narrow = ["Energy", "Health", "Goods"], ["Oil", "Drugs", "Toys"]
    files = {
        f"t_2026-01-0{day}.csv": pl.DataFrame({"Sector": cells}).write_csv()
        for day, cells in enumerate([wide, wide, narrow], 1)
    }
    files["t_2026-01-04.csv"] = pl.DataFrame({"Branch": narrow, "Field": wide}).write_csv()
    columns = init(site, files)[0]["t"].columns
    assert (columns["Field"].aliases, columns["Branch"].aliases) == (("Sector",), ())


def test_first_rows_that_share_no_name_are_data(site):
    init(site, {"t_2026-01-01.csv": "C1,ann\nC2,bo\n", "t_2026-01-02.csv": "C3,cy\nC4,di\n"})
    assert site.run().exit_code == 0
    assert site.rows("Prop_0") == [("C1",), ("C2",), ("C3",), ("C4",)]


def test_the_order_that_a_file_without_a_header_takes_is_said(site):
    files = {"t_20260101.csv": "id,qty,price\n1,2,3\n", "t_20260102.csv": "id,price,qty\n4,5,6\n"}
    assert "order: id, price, qty" in init(site, files | {"t_20260103.csv": "7,8,9\n1,2,3\n"})[1]


def test_a_series_takes_its_rows_from_one_array(site):
    days = [([], [1, 2]), ([5], [3]), ([6], []), ([], [4])]
    files = {
        f"t_2026-01-0{day}.json": json.dumps(
            {"errors": [{"code": one} for one in codes], "orders": [{"id": one} for one in ids]}
        )
        for day, (codes, ids) in enumerate(days, 1)
    }
    assert "rows at errors" in init(site, files)[1]
    site.run()
    assert site.rows("id") == [(1,), (2,), (3,), (4,)]


def test_an_array_that_is_seldom_filled_may_hold_the_rows(site):
    days = [{"data": [{"id": n} for n in range(rows)], "notes": [{"a": 1}]} for rows in (0, 0, 5)]
    init(site, {f"t_2026-01-0{day}.json": json.dumps(one) for day, one in enumerate(days, 1)})
    site.run()
    assert site.table("t_data").height == 5


def test_documents_that_share_no_key_have_no_header_to_doubt(site):
    files = {"t_2026-01-01.json": '{"data": [{"a": 1}]}', "t_2026-01-02.json": '{"error": "x"}'}
    assert init(site, files)[0]["t"].format.has_header


def test_a_document_of_errors_adds_no_rows(site):
    days = {f"t_2026-01-0{day}.json": json.dumps({"orders": [{"id": day}]}) for day in (1, 2)}
    _, said = init(site, days | {"t_2026-01-03.json": '{"errors": [{"code": 5}]}'})
    assert "t_2026-01-03.json will be quarantined" in said
    assert site.run().exit_code == 1
    assert site.rows("id") == [(1,), (2,)]
