"""Sources and lakes on real servers, also when those fail."""

import asyncio
import json
import os
import random
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import asyncssh
import pytest
from services import Azurite, Relay, everything_in, free_port
from support import read_delta

from forebay.definition.source import Connection, FileSource
from forebay.sources.files import sftp as sftp_files
from forebay.sources.files.listing import Listing
from forebay.sources.locating import locate

LARGE = "n\n" + "".join(f"{random.Random(n).getrandbits(200):x}\n" for n in range(20_000))


class Remote:
    """One kind of source, reached through a relay."""

    def __init__(self, kind, service, site):
        self.site, self.service, self.relay = site, service, Relay(service.port)
        self.connection = dict(service.connection)
        if kind == "sftp":
            self.url, self.put = service.url(site.folder / "inbox", self.relay.port), site.deliver
        else:
            self.url = f"{service.bucket()}/inbox"
            self.put = lambda name, content: service.put(f"{self.url}/{name}", content)
            self.connection["endpoint"] = service.endpoint.replace(
                str(service.port), str(self.relay.port)
            )

    def define(self, pattern, **feed):
        source = {"path": self.url + pattern, "connection": "c"}
        return self.site.define({"connections": {"c": self.connection}}, source=source, **feed)


@pytest.fixture(params=["sftp", "minio", "azurite"])
def remote(request, site):
    remote = Remote(request.param, request.getfixturevalue(request.param), site)
    yield remote
    remote.relay.close()


def outcome(site, **options):
    result = site.run(**options)
    return result.exit_code, result.feeds[0].error


def test_patterns_corrections_and_markers(remote):
    site = remote.define("/{date}/*", wait={"timeout": 0, "marker": "_SUCCESS"})
    assert outcome(site)[0] == 3
    for name in ("2026-01-01/a é#?%41[1].csv", "2026-01-01/b.tmp", "2026-01-02/c.csv", "x/d.csv"):
        remote.put(name, "n\n1\n")
    remote.put("2026-01-01/_SUCCESS", "")
    assert outcome(site) == (0, None)
    remote.put("2026-01-01/a é#?%41[1].csv", "n\n2\n")
    assert outcome(site) == (0, None)
    assert site.statuses() == [
        ("2026-01-01/a é#?%41[1].csv", one) for one in ("superseded", "loaded")
    ]
    assert site.rows("n") == [("2",)]


def test_one_file_a_folder_and_a_file_that_changes(remote, tmp_path):
    for name in ("a.csv", "d/b.csv", "d/empty.csv"):
        remote.put(name, "" if "empty" in name else "n\n1\n")
    connections = {"c": Connection(**remote.connection)}
    one = FileSource(path=f"{remote.url}/a.csv", connection="c")
    copy = locate(one, tmp_path, tmp_path, connections)
    assert (copy.name, copy.read_text()) == ("a.csv", "n\n1\n")
    with Listing(FileSource(path=remote.url, connection="c"), tmp_path, connections) as listing:
        files = listing.files()
        assert [file.name for file in files] == ["a.csv", "d/b.csv", "d/empty.csv"]
        remote.put("a.csv", "n\n")
        remote.put("d/b.csv", "n\n1\n2\n")
        copies = [listing.origin.fetch(x.folder, x.entry, tmp_path / "copy") for x in files]
    assert [copy and copy.size for copy in copies] == [None, None, 0]


def test_a_server_that_dies_mid_transfer_loses_nothing(remote, monkeypatch):
    monkeypatch.setattr(sftp_files, "_PAUSES", (0, 0))
    site = remote.define("/*.csv")
    remote.put("a.csv", LARGE)
    remote.relay.budget = len(LARGE) // 2
    code, error = outcome(site)
    assert code == 4 and "Could not read" in error and "a.csv" in error and "again" in error
    assert site.statuses() == []
    remote.relay.budget, remote.relay.recovers = len(LARGE) // 2, True
    assert outcome(site) == (0, None)
    assert next(site.lake.glob("raw/**/a.csv")).read_text() == LARGE


def test_a_run_with_nothing_new_downloads_nothing(site, minio):
    remote = Remote("minio", minio, site)
    client = minio.client(remote.url.split("/")[2])
    for number in range(1010):
        client.put(f"inbox/{number}.csv", b"n\n%d\n" % number)
    client.put("elsewhere/x.csv", b"n\n0\n")
    assert outcome(remote.define("/*.csv")) == (0, None)
    assert site.table().height == 1010
    remote.relay.requests()
    assert outcome(site) == (0, None)
    requests = remote.relay.requests()
    assert len(requests) == 2 and all("prefix=inbox" in line for line in requests)
    remote.relay.close()


def test_folder_objects_and_the_lake_in_the_same_bucket_are_no_deliveries(site, minio):
    url = minio.bucket()
    minio.create(f"{url.removeprefix('s3://')}/empty/")
    minio.put(f"{url}/in/a.csv", "n\n1\n")
    minio.put(f"{url}/in_$folder$", "")
    top = {
        "connections": {"c": minio.connection},
        "lake": {"path": f"{url}/lake", "connection": "c"},
    }
    site.define(top, source={"path": url, "connection": "c"})
    assert outcome(site) == outcome(site) == (0, None)
    assert site.statuses() == [("in/a.csv", "loaded")]


@pytest.mark.parametrize("path", ["inbox", "/inbox/", "**"])
def test_an_azure_folder_is_no_delivery(site, azurite, path):
    url = azurite.bucket()
    for folder in ("inbox", "inbox/empty"):
        azurite.client(url.removeprefix("az://")).put(
            folder, b"", attributes={"hdi_isfolder": "true"}
        )
    azurite.put(f"{url}/inbox/a.csv", "n\n1\n")
    source = {"path": f"{url}/{path}", "connection": "c"}
    assert outcome(site.define({"connections": {"c": azurite.connection}}, source=source)) == (
        0,
        None,
    )
    assert site.rows("n") == [("1",)]


def test_an_empty_folder_object_exists(site, minio):
    url = minio.bucket()
    connection = {key: f"{value}\r" for key, value in minio.connection.items() if "key" in key}
    top = {"connections": {"c": minio.connection | connection}}
    wait = {"timeout": "0s", "child_items": "ignore"}
    site.define(top, source={"path": f"{url}/in/*.csv", "connection": "c"}, wait=wait)
    assert outcome(site)[0] == 3
    minio.create(f"{url.removeprefix('s3://')}/in/")
    assert outcome(site) == (0, None)


def test_a_loaded_date_on_sftp_is_corrected_once_stable(site, sftp):
    source = {"path": sftp.url(site.folder / "inbox") + "/{date}.csv", "connection": "c"}
    wait = {"stable_for": "0.2s", "sleep": "50ms"}
    site.define({"connections": {"c": sftp.connection}}, source=source, wait=wait)
    for value in ("1", "22"):
        os.utime(site.deliver("2026-01-02.csv", f"n\n{value}\n"), (9, 9))
        assert len(site.project.plan(date="2026-01-02").feeds[0].deliveries) == len(value)
        assert outcome(site, date="2026-01-02") == (0, None)
        assert site.rows("n") == [(value,)]


@pytest.mark.parametrize("kind", ["minio", "azurite"])
def test_a_lake_by_the_usual_variables(site, kind, request, monkeypatch):
    service = request.getfixturevalue(kind)
    lake = f"{service.bucket()}/my lake"
    for name, value in service.env.items():
        monkeypatch.setenv(name, value)
    columns = {"id": "integer", "v": "string"}
    site.define(
        {"lake": lake}, source="inbox/{date}.csv", mode="history", key=["id"], columns=columns
    )
    for day, rows, code in (("01", "1,a", 0), ("03", "1,c", 0), ("02", "1,b\nx,y", 1)):
        site.deliver(f"2026-01-{day}.csv", f"id,v\n{rows}\n")
        assert outcome(site) == (code, None)
    assert site.project.release("t", "2026-01-02.csv").exit_code == 0
    table = read_delta(f"{lake}/tables/t", service.options).sort("_valid_from")
    assert table["v"].to_list() == ["a", "b", "c"]
    assert site.project.rejects("t")["value"].to_list() == ["x"]
    assert site.project.verify().exit_code == 0
    assert not site.lake.exists()


def test_two_accounts_in_one_project(site, azurite):
    other = Azurite(azurite.port, "second")
    lake = azurite.bucket()
    inbox = other.bucket(lake.removeprefix("az://"))
    other.put(f"{inbox}/raw/a.csv", "n\n1\n")
    connections = {"theirs": other.connection, "ours": azurite.connection}
    top = {"connections": connections, "lake": {"path": lake, "connection": "ours"}}
    site.define(top, source={"path": f"{inbox}/**/*.csv", "connection": "theirs"})
    assert outcome(site) == (0, None)
    assert read_delta(f"{lake}/tables/t", azurite.options)["n"].to_list() == ["1"]
    assert other.keys(inbox) == ["raw/a.csv"]


@pytest.mark.parametrize("role", ["source", "lake"])
def test_a_missing_bucket_is_the_definitions_fault(site, minio, role):
    place = {"path": "s3://not-there/x", "connection": "c"}
    places = {"source": "inbox", "lake": "lake", role: place}
    top = {"connections": {"c": minio.connection}, "lake": places["lake"]}
    code, error = outcome(site.define(top, source=places["source"], wait={"timeout": "1h"}))
    assert code == 2 and "s3://not-there" in error and "no such bucket" in error


@pytest.mark.parametrize("trust", ["nothing", "another key", "a key of another type", "ssh config"])
def test_an_untrusted_host_is_refused(site, sftp, tmp_path, monkeypatch, trust):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".ssh").mkdir()
    kind = "ecdsa-sha2-nistp256" if "type" in trust else "ssh-ed25519"
    other = asyncssh.generate_private_key(kind).export_public_key().decode()
    if "key" in trust:
        (tmp_path / ".ssh/known_hosts").write_text(f"[127.0.0.1]:{sftp.port} {other}")
    elif "config" in trust:
        (tmp_path / ".ssh/config").write_text("UserKnownHostsFile none\n")
    site.deliver("a.csv", "n\n1\n")
    top = {"connections": {"c": {"private_key": sftp.private_key.read_text()}}}
    site.define(top, source={"path": sftp.url(site.folder / "inbox"), "connection": "c"})
    code, error = outcome(site)
    assert code == 2 and "host key" in error and "known_hosts" in error
    assert site.statuses() == []


def test_a_wrong_password_is_named_but_not_shown(site, sftp):
    url = sftp.url("/x/*.csv").replace("@", ":wr0ng-pass@")
    top = {"connections": {"c": {"known_hosts": str(sftp.known_hosts)}}}
    done = site.define(top, source={"path": url, "connection": "c"}).cli("run", "--json")
    assert done.returncode == 2
    assert "refused the login" in json.loads(done.stdout)["feeds"][0]["error"]
    assert "wr0ng" not in done.stdout + done.stderr


@contextmanager
def password_server(folder, password, files=asyncssh.SFTPServer):
    """OpenSSH takes only the system's passwords, so this one is asyncssh."""

    class Door(asyncssh.SSHServer):
        def password_auth_supported(self):
            return True

        def validate_password(self, user, given):
            return (user, given) == ("ann@example.com", password)

    async def listen():
        return await asyncssh.listen(
            "127.0.0.1",
            0,
            server_factory=Door,
            server_host_keys=[key],
            sftp_factory=lambda channel: files(channel, chroot=bytes(folder)),
        )

    key, loop = asyncssh.generate_private_key("ssh-ed25519"), asyncio.new_event_loop()
    server = loop.run_until_complete(listen())
    threading.Thread(target=loop.run_forever, daemon=True).start()
    yield server.get_port(), key.export_public_key().decode().strip()
    loop.call_soon_threadsafe(server.close)
    loop.call_soon_threadsafe(loop.stop)


def test_a_password_from_the_environment(site, monkeypatch):
    monkeypatch.setenv("SFTP_PASSWORD", "p@ss/w*rd{date}%41")
    inbox = site.deliver("a.csv", "n\n1\n").parent
    with password_server(inbox, "p@ss/w*rd{date}%41") as (port, host_key):
        url = f"sftp://ann%40example.com:${{env:SFTP_PASSWORD}}@127.0.0.1:{port}/~/*.csv"
        site.define(
            {"connections": {"c": {"host_key": host_key}}}, source={"path": url, "connection": "c"}
        )
        assert outcome(site) == (0, None)
    assert site.statuses() == [("a.csv", "loaded")]
    assert "p@ss" not in everything_in(site.lake) and "p%40ss" not in everything_in(site.lake)


def test_a_server_that_stops_answering_ends_the_run(site, monkeypatch):
    class Stalled(asyncssh.SFTPServer):
        async def open(self, *_):
            await asyncio.sleep(60)

    monkeypatch.setattr(sftp_files, "_PAUSES", ())
    monkeypatch.setattr(sftp_files, "_LONGEST_SILENCE", 0.5)
    with password_server(site.deliver("a.csv", "n\n1\n").parent, "pass", Stalled) as (port, key):
        source = {"path": f"sftp://ann%40example.com:pass@127.0.0.1:{port}/~/*", "connection": "c"}
        code, error = outcome(site.define({"connections": {"c": {"host_key": key}}}, source=source))
    assert code == 4 and "does not answer" in error


def test_a_source_that_is_down_falls_back(site, sftp, monkeypatch):
    monkeypatch.setattr(sftp_files, "_PAUSES", ())
    source = {"path": sftp.url("/x/*.csv", free_port()), "connection": "c"}
    top = {"connections": {"c": sftp.connection}}
    site.define(top, source=source, wait={"timeout": "0.1s"}, fallback=["inbox/*.csv"])
    assert outcome(site)[0] == 4
    site.deliver("a.csv", "n\n1\n")
    assert outcome(site) == (0, None)


def test_gcs_against_a_stand_in(site):
    """No GCS server can be had. This one answers a listing and a read as its XML API does."""
    listing = (
        "<ListBucketResult><Contents><Key>in/a.csv</Key><Size>4</Size><ETag>1</ETag>"
        "<LastModified>2026-01-01T00:00:00Z</LastModified></Contents></ListBucketResult>"
    )

    class Bucket(BaseHTTPRequestHandler):
        def do_GET(self):
            body = "n\n1\n" if unquote(self.path) == "/drop/in/a.csv" else listing
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Last-Modified", "Thu, 01 Jan 2026 00:00:00 GMT")
            self.send_header("ETag", '"1"')
            self.end_headers()
            self.wfile.write(body.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        account = dict.fromkeys(("client_email", "private_key", "private_key_id"), "")
        account |= {"disable_oauth": True, "gcs_base_url": endpoint}
        (site.folder / "account.json").write_text(json.dumps(account))
        top = {"connections": {"c": {"endpoint": endpoint, "service_account": "account.json"}}}
        site.define(top, source={"path": "gs://drop/in/*.csv", "connection": "c"})
        assert outcome(site) == (0, None)
        server.shutdown()
    assert site.rows("n") == [("1",)]
