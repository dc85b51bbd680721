"""The project file: what it means, and what is said when it is wrong."""

import json
import subprocess
import sys
import textwrap

import pytest

from forebay.definition.loader import load_definition
from forebay.errors import DefinitionError, UsageError


@pytest.fixture
def load(tmp_path):
    def load(text, rows=(), **params):
        (tmp_path / "forebay.yaml").write_text(textwrap.dedent(text).lstrip("\n"))
        return load_definition(tmp_path / "forebay.yaml", params, lambda *_: list(rows))

    return load


def feed_with(keys):
    """The keys start on line 5."""
    return "lake: lake\nfeeds:\n  t:\n    source: in/*.csv\n" + textwrap.indent(keys, "    ")


def test_shorthand_and_scalars_keep_their_text(load):
    feed = load("""
        lake: lake
        feeds:
          2024:
            source: inbox/customers_{date}.csv
            format: {header: false, null_values: [NULL, no, 0.0], sheet: "2"}
            columns:
              ID: integer
              no: {aliases: on, allowed: [no, 01234, 1.10, null, true]}
              balance: {type: Decimal(18, 2), min: 1.10, required: true}
              opened: {type: date, formats: "%d/%m/%Y", min: 1990-01-01}
              gone: boolean
            mode: history
            key: id
            ignore: [ON]
            deleted_when: {gone: true, no: [D, 01]}
            max_rejects: 1.5%
            max_deletes: "7"
            parts: 2
    """).feeds["2024"]
    assert feed.source.path == "inbox/customers_{date}.csv"
    assert (feed.format.header, feed.format.sheet) == (False, "2")
    assert feed.format.null_values == ("NULL", "no", "0.0")
    assert feed.columns["no"].allowed == ("no", "01234", "1.10", "null", "true")
    assert (feed.columns["balance"].type, feed.columns["balance"].min) == ("decimal(18,2)", "1.10")
    assert feed.columns["opened"].formats == ("%d/%m/%Y",)
    assert (feed.key, feed.ignore) == (("ID",), ("no",))
    assert feed.deleted_when == {"gone": ("true",), "no": ("D", "01")}
    assert (feed.max_rejects, feed.max_deletes, feed.parts) == ("1.5%", 7, 2)


def test_json_is_a_project_file(load):
    columns = {"😀 \\ud83d": "string", "any": None}
    project = {"lake": "lake", "feeds": {"t": {"source": "a", "columns": columns, "wait": None}}}
    loaded = load(json.dumps(project, indent="\t")).feeds["t"].columns
    assert {name: column.type for name, column in loaded.items()} == columns


@pytest.mark.parametrize(
    ("keys", "line", "words"),
    [
        ("mdoe: append", 5, "unknown key 'mdoe' in feeds.t. Did you mean 'mode'?"),
        ("format:\n  seperator: x", 6, "Did you mean 'separator'?"),
        ("columns:\n  a:\n    requird: true", 7, "Did you mean 'required'?"),
        ("layouts:\n- name: a\n  when: {colum_count: 3}", 7, "Did you mean 'column_count'?"),
        ("publish: {database: 'sqlite:///a', tabel: t}", 5, "Did you mean 'table'?"),
        ("fallback:\n- a\n- {database: 'sqlite:///a', tabel: t}", 7, "Did you mean 'table'?"),
        ("fallback: {lokup: a}", 5, "Did you mean 'lookup'?"),
        ("source: again", 5, "duplicate key 'source', which is also on line 4"),
        ("mode: merge", 5, "found 'merge'"),
        ("mode: history", 5, "needs `key`"),
        ("key: id", 5, "`mode: upsert` or `mode: history`"),
        ("max_rejects: -1", 5, "expected a count"),
        ("max_rejects: 0.5", 5, "expected a count"),
        ("max_rejects: 101%", 5, "expected a count"),
        ("mode: replace\nparts: 0", 6, "expected all, latest"),
        ("columns: [a, b]", 5, "name with its type"),
        ("columns:\n  a: int", 6, "Did you mean 'integer'?"),
        ("columns:\n  a: decimal(40,2)", 6, "decimal(p,s)"),
        ("columns:\n  a: string\n  A: string", 7, "already stands for the column 'a'"),
        ("columns:\n  a: {aliases: [B]}\n  b: string", 6, "already stands for the column 'b'"),
        ("columns:\n  _LINE: integer", 6, "one that Forebay adds"),
        ("columns:\n  a: {type: integer, min: 1.5}", 6, "not a value of type integer"),
        ("columns:\n  a: {type: integer, min: 10, max: 9}", 6, "is above"),
        ("columns:\n  a: {min: 10}", 6, "need a `type`"),
        ("columns:\n  a: {type: date, max: 03/04/2024}", 6, "2026-01-31"),
        ("columns:\n  a: {pattern: '(?=a)'}", 6, "look-around"),
        ("columns:\n  a: {type: date, formats: dd/MM/yyyy}", 6, "no year"),
        ("columns:\n  a: {type: date, formats: '%d/%M/%Y'}", 6, "%m is the month"),
        ("columns: {name: string}\nmode: upsert\nkey: nmae", 7, "Did you mean 'name'?"),
        ("columns: {a: string}\nmode: history\nkey: a\nvalid_from: a", 8, "not a date"),
        ("columns: {a: integer}\nmode: upsert\nkey: a\ndeleted_when: {a: D}", 8, "type integer"),
        ("columns: {a: string}\nlayouts:\n- name: x\n  map: {b: 1}", 8, "'b' is not a column"),
        ("columns: {a: string}\ncontract: {like: a.csv}", 6, "not both"),
        ("contract: {database: 'sqlite:///a'}", 5, "give one of"),
        ("partition_by: [a, {date}.csv]", 5, "Put quotes around"),
        ("valid_from: !!python/object:os.system [a]", 5, "expected one value"),
        ("partition_by: ${regoin}", 5, "the parameter 'regoin' has no value"),
        ("partition_by: ${env:FOREBAY_UNSET}", 5, "FOREBAY_UNSET is not set"),
        ("contract: {database: 'sqlite:///a', query: 'select ${x}'}", 5, "Write :x"),
    ],
)
def test_a_mistake_is_named_with_its_line(load, keys, line, words):
    with pytest.raises(DefinitionError) as raised:
        load(feed_with(keys))
    assert f"forebay.yaml, line {line}: " in str(raised.value)
    assert words in str(raised.value)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "needs the key 'lake'"),
        ("- a", "must be a mapping"),
        ("lake: a\nfeed: {}", "line 2: unknown key 'feed'. Did you mean 'feeds'?"),
        ("lake: a\ndefaults: {max_reject: 1}", "Did you mean 'max_rejects'?"),
        ("lake: a", "no feed"),
        ("lake: a\nfeeds:\n  t:", "line 3: feeds.t needs the key 'source'"),
        ("lake: a\nfeeds: {t: {source: {path: a, connection: b}}}", "`connections` has no 'b'"),
        ("lake: a\nfeeds: {t: {source: a}, T: {source: a}}", "already defined"),
        ("lake: a\nparams: {a: '${b}', b: '${a}'}", "a -> b -> a"),
        ("lake: a\n\0", "line 2: this is not valid YAML"),
        ("lake: &a [*a]", "no anchor"),
        ("lake: " + "[" * 50 + "]" * 50, "levels deep"),
        (
            "lake: [&a0 [x]," + "".join(f"&a{n + 1} [{f'*a{n},' * 9}]," for n in range(9)) + "]",
            "over",
        ),
    ],
    ids=range(13),
)
def test_a_wrong_project_is_refused(load, text, words):
    with pytest.raises(DefinitionError) as raised:
        load(text)
    assert words in str(raised.value)


@pytest.mark.parametrize("name", ["../x", "a/b", "a\\b", "..", ".a", "", "a.", "C:x", "x" * 300])
def test_a_feed_name_holds_no_path(load, name):
    with pytest.raises(DefinitionError, match="cannot name a feed"):
        load(json.dumps({"lake": "lake", "feeds": {name: {"source": "a"}}}))


def test_params(load):
    text = """
        lake: lake/${env}
        params: {env: dev, zone: "${env}-eu", limit: 3, code: 007}
        feeds:
          t: {source: "in/${zone}/$${x}/${code}.csv", max_rejects: "${limit}"}
          q: {source: {database: "sqlite:///a.db", query: "select :region"}}
    """
    definition = load(text, env="prod", region="north")
    assert definition.lake.path == "lake/prod"
    assert definition.feeds["t"].source.path == "in/prod-eu/${x}/007.csv"
    assert definition.feeds["t"].max_rejects == 3
    assert definition.source_params["t"] == {"code": "007", "zone": "prod-eu"}
    assert definition.params["region"] == "north"
    with pytest.raises(UsageError, match=r"no parameter 'evn'\. Did you mean 'env'"):
        load(text, evn="prod")


def test_defaults_and_anchors(load):
    feeds = load("""
        lake: lake
        defaults:
          source: {database: "sqlite:///a.db"}
          format: {separator: ";"}
          key: id
          max_rejects: 5
        feeds:
          a: &a {source: {table: a}, mode: upsert}
          b: {source: b.csv, format: {decimal: ","}, max_rejects: null}
          c: {<<: *a, mode: history}
    """).feeds
    assert (feeds["a"].source.database, feeds["a"].source.table) == ("sqlite:///a.db", "a")
    assert (feeds["a"].key, feeds["b"].key) == (("id",), ())
    assert (feeds["a"].max_rejects, feeds["b"].max_rejects) == (5, 0)
    assert (feeds["b"].format.separator, feeds["b"].format.decimal) == (";", ",")
    assert (feeds["c"].mode, feeds["c"].source.table) == ("history", "a")


CONTROL = [
    {"name": "a", "source": "{date}.csv", "mode": "upsert", "key": "x, y", "format.header": False},
    {"name": "b", "source": "${in}/b", "max_rejects": 3, "columns": {"n": "decimal(9,2)"}},
]
CONTROL_CSV = """\ufeffName,source,mode,key,format.header,max_rejects,columns\r
a,{date}.csv,upsert,"x, y",FALSE,,\r
,,,,,,\r
b,${in}/b,,,,3,"{n: decimal(9,2)}"\r
"""


@pytest.mark.parametrize(
    "home", ["c.csv", "c.json", "c.yaml", "{database: 'sqlite:///a', query: y}"]
)
def test_feeds_from(load, tmp_path, home):
    (tmp_path / "c.csv").write_text(CONTROL_CSV)
    for name in ("c.json", "c.yaml"):
        (tmp_path / name).write_text(json.dumps(CONTROL))
    feeds = load(f"lake: a\nparams: {{in: here}}\nfeeds_from: {home}", rows=CONTROL).feeds
    assert (feeds["a"].source.path, feeds["a"].key) == ("{date}.csv", ("x", "y"))
    assert feeds["a"].format.header is False
    assert (feeds["b"].source.path, feeds["b"].max_rejects) == ("here/b", 3)
    assert feeds["b"].columns["n"].type == "decimal(9,2)"


def test_a_control_tables_bytes_and_bracketed_names_are_text(load):
    row = {"name": b"a", "source.database": "sqlite:///a", "source.table": "[dbo].[Orders]"}
    home = "{database: 'sqlite:///c', query: select 1}"
    feed = load(f"lake: a\nfeeds_from: {home}", rows=[row | {"format.trim": b"\1"}]).feeds["a"]
    assert (feed.source.table, feed.format.trim) == ("[dbo].[Orders]", True)


def test_a_control_table_mistake_has_its_line(load, tmp_path):
    (tmp_path / "c.csv").write_text("name;source;mode\na;a.csv;\n\nb;b.csv;apend\n")
    with pytest.raises(DefinitionError, match=r"c\.csv, line 4: feeds\.b\.mode"):
        load("lake: a\nfeeds_from: c.csv")


@pytest.mark.parametrize("top", ["sep=;\r\n", "Feeds, by name of table\r\n\r\n"])
def test_a_control_table_as_a_spreadsheet_saves_it(load, tmp_path, top):
    rows = "Source;Name;max_rejects\r\na.csv;ग्राहक;5.0\r\nb.csv;b;\r\n"
    (tmp_path / "c.csv").write_bytes((top + rows).encode("utf-8-sig"))
    feeds = load("lake: a\nfeeds_from: c.csv").feeds
    assert {name: feed.max_rejects for name, feed in feeds.items()} == {"ग्राहक": 5, "b": 0}


def test_a_control_table_without_feeds_is_not_silent(load, tmp_path, caplog):
    (tmp_path / "c.csv").write_text("")
    with pytest.raises(DefinitionError, match="empty"):
        load("lake: a\nfeeds_from: c.csv")
    (tmp_path / "c.csv").write_text("name,source\n")
    assert load("lake: a\nfeeds_from: c.csv").feeds == {}
    assert "lists no feed" in caplog.text


def test_loading_imports_nothing_heavy(load, tmp_path):
    load(feed_with("columns: {a: {type: date, min: 1990-01-01}, b: {pattern: '[a-z]+'}}"))
    script = (
        "import sys, pathlib\n"
        "from forebay.definition.loader import load_definition\n"
        "from forebay.pipeline.contracts import resolve_contract\n"
        "resolve_contract('t', load_definition(pathlib.Path('forebay.yaml'), {}, None))\n"
        "print({'polars', 'pyarrow', 'sqlalchemy', 'obstore'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) == b"set()\n"


def test_null_switches_off_one_default_and_no_other(load):
    feeds = load("""
        lake: lake
        connections: {bank: {user: me}}
        defaults:
          source: {connection: bank}
          columns: {id: integer}
          format: {timezone: Europe/Paris, separator: ";", null_values: NA}
        feeds:
          a:
            source: sftp://bank/a.csv
            contract: null
            format: {timezone: null, separator: null, null_values: NULL}
          b: {source: {path: b.csv, connection: null}, columns: null}
    """).feeds
    a, b = feeds.values()
    assert (a.source.connection, list(a.columns)) == ("bank", ["id"])
    assert (a.format.timezone, a.format.separator, a.format.null_values) == ("UTC", None, ("NULL",))
    assert (b.source.connection, b.columns, b.format.separator) == (None, None, ";")


def test_a_control_tables_lists_words_and_spaces(load, tmp_path):
    header = "name,source,mode,key,deleted_when.op,format.null_values,format.separator\n"
    rows = 'a,a,upsert,id,"D, X","NA,N/A"," "\nb,b,upsert,id,D,NULL, \n'
    (tmp_path / "c.csv").write_text(header + rows)
    found = [
        (feed.deleted_when, feed.format.null_values, feed.format.separator)
        for feed in load("lake: a\nfeeds_from: c.csv").feeds.values()
    ]
    assert found == [({"op": ("D", "X")}, ("NA", "N/A"), " "), ({"op": ("D",)}, ("NULL",), None)]


def test_ignoring_drift_needs_a_contract(load, caplog):
    load(feed_with("drift: ignore"))
    assert "leaves no column out" in caplog.text
