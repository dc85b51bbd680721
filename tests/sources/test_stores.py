"""Every store keeps the promises of the Store protocol, and finds its credentials."""

import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import polars as pl
import pytest
from deltalake import write_deltalake
from services import Azurite, Minio, Relay, free_port
from support import read_delta

from forebay.definition.source import Connection, FileSource
from forebay.errors import DefinitionError, SystemFault
from forebay.stores import failures, objects
from forebay.stores.opening import open_store

AWKWARD = "a b/100% #1?[x]{y}+é=%41~*.csv"


def connect(url, folder, **connection):
    return open_store(FileSource(path=url, connection="c"), folder, {"c": Connection(**connection)})


@pytest.fixture(params=["minio", "azurite"])
def service(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["local", "minio", "azurite"])
def store(request, tmp_path):
    if request.param == "local":
        return open_store("my lake", tmp_path)
    service = request.getfixturevalue(request.param)
    return connect(f"{service.bucket()}/my lake", tmp_path, **service.connection)


def test_reads_what_it_wrote(store, tmp_path):
    store.put(AWKWARD, memoryview(b"0123456789"))
    store.put("empty", b"")
    store = pickle.loads(pickle.dumps(store))
    spans = [(0, None), (2, 5), (7, None), (7, 99), (3, 3), (10, None)]
    assert [store.get(AWKWARD, *span) for span in spans] == [b"0123456789"[a:b] for a, b in spans]
    assert store.get("empty") == store.get("empty", 0, 10) == b""
    assert {one.key: one.mark for one in store.list()} == {
        key: store.stat(key).mark for key in (AWKWARD, "empty")
    }
    store.copy(AWKWARD, f"copy/{AWKWARD}")
    store.download(f"copy/{AWKWARD}", tmp_path / "down")
    assert (tmp_path / "down").read_bytes() == b"0123456789"
    store.delete([AWKWARD, "empty", "never there"])
    assert [one.key for one in store.list()] == [f"copy/{AWKWARD}"]


def test_a_missing_key_is_file_not_found(store, tmp_path):
    assert store.stat("no") is None
    assert list(store.list("no")) == []
    for act in (
        store.get,
        lambda key: store.download(key, tmp_path / "x"),
        lambda key: store.copy(key, "y"),
    ):
        with pytest.raises(FileNotFoundError):
            act("no")


def test_lists_one_folder_after_a_key(store):
    for key in ("f/1", "f/2", "f/3", "f/deep/4", "f2/5"):
        store.put(key, b"x")
    assert sorted(one.key for one in store.list("f", after="f/2")) == ["f/3", "f/deep/4"]


def test_one_of_many_racers_gets_a_key(store):
    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(lambda number: store.put_new("k", b"%d" % number), range(8)))
    assert won.count(True) == 1
    assert store.get("k") == b"%d" % won.index(True)


@pytest.mark.parametrize("landed", [False, True])
def test_one_broken_connection_changes_no_answer(service, landed, tmp_path):
    url = service.bucket()
    with Relay(service.port) as relay:
        endpoint = service.endpoint.replace(str(service.port), str(relay.port))
        store = connect(url, tmp_path, **{**service.connection, "endpoint": endpoint})
        for act, expected in (
            (lambda: store.put_new("k", b"first"), True),
            (lambda: store.put_new("k", b"second"), False),
            (lambda: store.put("other", b"abc"), 3),
            (lambda: store.copy("k", "copy"), None),
            (lambda: store.delete(["other"]), None),
            (lambda: store.get("copy"), b"first"),
            (lambda: store.stat("k").size, 5),
            (lambda: sorted(one.key for one in store.list()), ["copy", "k"]),
        ):
            relay.reset(landed=landed)
            assert act() == expected
            assert relay.has_reset


@pytest.mark.parametrize("conflicts", [2, 99])
def test_a_conflict_that_leaves_the_key_free_is_no_lost_race(conflicts, tmp_path, monkeypatch):
    """S3's answer to two conditional writes at once, which MinIO never gives."""
    monkeypatch.setattr(failures, "_PAUSES", (0, 0, 0))
    statuses = iter([409] * conflicts + [200])

    class Bucket(BaseHTTPRequestHandler):
        def do_PUT(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(next(statuses))
            self.send_header("ETag", '"1"')
            self.end_headers()

        def do_GET(self):
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Bucket) as server, ThreadPoolExecutor(1) as pool:
        pool.submit(server.serve_forever, 0.01)
        try:
            store = connect("s3://b", tmp_path, **Minio(server.server_port, None).connection)
            if conflicts == 2:
                assert store.put_new("k", b"x")
                assert next(statuses, None) is None
            else:
                with pytest.raises(SystemFault, match="another write was in the way"):
                    store.put_new("k", b"x")
        finally:
            server.shutdown()


def test_large_files_travel_in_parts(store, tmp_path, monkeypatch):
    monkeypatch.setattr(objects, "_RANGE", 3_000_001)
    monkeypatch.setattr(objects, "_LARGEST_COPY", 1000)
    data = random.Random(1).randbytes(9 << 20)
    (tmp_path / "large").write_bytes(data)
    store.upload([("large", tmp_path / "large")])
    store.copy("large", "again")
    store.download("again", tmp_path / "down")
    assert (tmp_path / "down").read_bytes() == data


def test_deltalake_finds_the_same_folder(store):
    for number in range(3):
        frame = pl.DataFrame({"n": [number]})
        write_deltalake(store.url("t/é 1"), frame, mode="append", storage_options=store.options())
    assert sorted(read_delta(store.url("t/é 1"), store.options())["n"]) == [0, 1, 2]
    assert store.stat("t/é 1/_delta_log/00000000000000000002.json")


def delta_round_trip(store):
    store.put("probe", b"x")
    for _ in range(2):
        frame = pl.DataFrame({"n": [1]})
        write_deltalake(store.url("t"), frame, mode="append", storage_options=store.options())
    return read_delta(store.url("t"), store.options()).height


def test_takes_the_usual_environment_variables(service, tmp_path, monkeypatch):
    url = service.bucket()
    for name, value in service.env.items():
        monkeypatch.setenv(name, value)
    assert delta_round_trip(open_store(url, tmp_path)) == 2
    assert "probe" in service.keys(url)


def test_a_connection_is_not_mixed_with_the_environment(service, tmp_path, monkeypatch):
    url, nowhere = service.bucket(), f"http://127.0.0.1:{free_port()}"
    others = {
        **dict.fromkeys(
            ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"), "elsewhere"
        ),
        **dict.fromkeys(
            ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AZURITE_BLOB_STORAGE_URL"), nowhere
        ),
        "AZURE_STORAGE_USE_EMULATOR": "true",
        "AZURE_STORAGE_ACCOUNT_NAME": "second",
        "AZURE_STORAGE_ACCOUNT_KEY": Azurite.accounts["second"],
        "AZURE_STORAGE_TOKEN": "elsewhere",
    }
    for name, value in others.items():
        monkeypatch.setenv(name, value)
    assert delta_round_trip(connect(url, tmp_path, **service.connection)) == 2


def test_takes_an_aws_profile(minio, tmp_path, monkeypatch):
    (tmp_path / "config").write_text(
        f"[profile night]\nregion = us-east-1\nendpoint_url = {minio.endpoint}\n"
        f"aws_access_key_id = {minio.user}\naws_secret_access_key = {minio.secret}\n"
    )
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    assert delta_round_trip(connect(minio.bucket(), tmp_path, profile="night")) == 2
    with pytest.raises(DefinitionError, match="profile 'day'"):
        connect("s3://any", tmp_path, profile="day").stat("x")
    url = minio.bucket()
    monkeypatch.setenv("AWS_PROFILE", "night")
    assert delta_round_trip(open_store(url, tmp_path)) == 2


def test_takes_an_azure_connection_string_and_abfss(azurite, tmp_path, monkeypatch):
    container = azurite.bucket().removeprefix("az://")
    text = f"AccountName=first;AccountKey={azurite.secret};BlobEndpoint={azurite.endpoint};"
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", text)
    store = open_store(f"abfss://{container}@first.dfs.core.windows.net/lake", tmp_path)
    assert delta_round_trip(store) == 2
    assert "lake/probe" in azurite.keys(f"az://{container}")


def test_says_when_there_are_no_credentials(tmp_path):
    with pytest.raises(DefinitionError, match="AWS_ACCESS_KEY_ID"):
        open_store("s3://bucket/lake", tmp_path)
    with pytest.raises(DefinitionError, match="AZURE_STORAGE_ACCOUNT_NAME"):
        open_store("az://container/lake", tmp_path)


def test_wrong_credentials_and_buckets_are_the_definitions_fault(service, tmp_path):
    url, wrong = service.bucket(), "d3JvbmcgYnV0IHNlY3JldA=="
    key = "account_key" if "account_key" in service.connection else "secret_access_key"
    refused = connect(url, tmp_path, **{**service.connection, key: wrong})
    absent = connect(f"{url}x", tmp_path, **service.connection)
    for store, cause in ((refused, "access was refused"), (absent, "no such bucket")):
        for act in (lambda s: list(s.list()), lambda s: s.get("k"), lambda s: s.put_new("k", b"")):
            with pytest.raises(DefinitionError, match=cause) as caught:
                act(store)
            shown = f"{caught.value} {store!r} {Connection(**service.connection)!r}"
            assert wrong not in shown and service.secret not in shown


def test_a_server_that_is_down_is_a_system_fault_and_shows_no_signature(tmp_path):
    endpoint = f"http://127.0.0.1:{free_port()}"
    store = connect(
        "az://c", tmp_path, endpoint=endpoint, account_name="a", sas_token="sv=1&sig=abc%2Bdef"
    )
    with pytest.raises(SystemFault, match="Connection refused") as caught:
        store.get("k")
    assert "abc" not in str(caught.value)
