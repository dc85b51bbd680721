"""Secrets reach the setting that needs them, and nothing else."""

import json
import re
import sqlite3
import ssl
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import quote

import pytest
from sqlalchemy import make_url

from forebay.definition import secrets, vault
from forebay.definition.loader import load_definition
from forebay.definition.secrets import conceal, scrub
from forebay.errors import DefinitionError

PASSWORD = "p@ss/w:rd %41#'\"é"


@pytest.fixture(autouse=True)
def no_earlier_secrets(monkeypatch):
    monkeypatch.setattr(secrets, "_known", set())


def load(site, top=None, params=None, **feed):
    site.define(top, **feed)
    return load_definition(site.folder / "forebay.yaml", params or {}, None)


@pytest.mark.parametrize("reference", ["${env:DB_PASSWORD}", "${file:password.txt}", "${pw}"])
def test_a_password_is_encoded_into_its_url_and_masked(site, monkeypatch, reference):
    monkeypatch.setenv("DB_PASSWORD", PASSWORD)
    (site.folder / "password.txt").write_text(PASSWORD + "\n")
    source = {"database": f"postgresql://me:{reference}@db/${{db}}", "table": "t"}
    definition = load(site, {"params": {"pw": "${env:DB_PASSWORD}", "db": "shop"}}, source=source)
    url = definition.feeds["t"].source.database
    assert make_url(url).password == PASSWORD
    assert scrub(url) == "postgresql://me:***@db/shop"
    for spelled in (PASSWORD, quote(PASSWORD, safe=""), json.dumps(PASSWORD)[1:-1]):
        assert scrub(f"no login with {spelled}!") == "no login with ***!"
    assert definition.source_params["t"] == {"db": "shop"}


def test_a_parameter_made_from_a_secret_is_no_part_of_names(site, monkeypatch):
    monkeypatch.setenv("TOKEN", "t0ken-12345")
    params = {"inner": "${env:TOKEN}", "outer": "in/${inner}"}
    assert load(site, {"params": params}, source="${outer}/*.csv").source_params["t"] == {}


@pytest.mark.parametrize(
    "keys",
    [
        {"mode": "${env:SECRET}"},
        {"max_rejects": "${env:SECRET}"},
        {"wait": {"timeout": "${env:SECRET}"}},
        {"format": {"encoding": "${env:SECRET}"}},
        {"columns": {"a": "${env:SECRET}"}},
        {"columns": {"a": "string"}, "partition_by": "${env:SECRET}"},
        {"publish": {"database": "${env:SECRET}", "table": "t"}},
        {"publish": "postgresql://me:Hunter2Hunter2@db/x"},
        {"mode": "postgresql://me:Hunter2Hunter2@db/x"},
    ],
)
def test_no_error_repeats_a_secret(site, monkeypatch, keys):
    monkeypatch.setenv("SECRET", "Hunter2Hunter2")
    with pytest.raises(DefinitionError) as raised:
        load(site, source="a", **keys)
    assert "hunter2" not in str(raised.value).lower()
    assert raised.value.__cause__ is None


def test_harmless_values_do_not_garble_messages(site, monkeypatch):
    monkeypatch.setenv("MODE", "replace")
    load(site, source="a", mode="${env:MODE}")
    for value in ("1", "eu", "5432", "prod"):
        conceal(value)
    message = "1 of 5432 products in europe: replace them"
    assert scrub(message) == message
    assert scrub("in/prod/a.csv, sftp://me:1@host/a") == "in/***/a.csv, sftp://me:***@host/a"


class VaultHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, origin = self.path.partition("?")[0], f"https://{self.headers['Host']}"
        status, body = 200, {"value": PASSWORD, "id": f"{origin}/secrets/db/1"}
        if self.headers.get("Authorization") != "Bearer token":
            status, body = 401, {}
        elif path != "/secrets/db/":
            status, body = 404, {"error": {"code": "SecretNotFound", "message": "not found"}}
        content = json.dumps(body).encode()
        self.send_response(status)
        challenge = f'Bearer authorization="{origin}/tenant", resource="{origin}"'
        self.send_header("WWW-Authenticate", challenge)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


def write_certificate(path):
    from ipaddress import ip_address

    from cryptography import x509
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives import serialization as form
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=vault")
    hosts = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    draft = x509.CertificateBuilder(
        name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1)
    )
    signed = draft.add_extension(hosts, False).sign(key, hashes.SHA256())
    private = key.private_bytes(form.Encoding.PEM, form.PrivateFormat.PKCS8, form.NoEncryption())
    path.write_bytes(signed.public_bytes(form.Encoding.PEM) + private)


@pytest.fixture
def key_vault(tmp_path, monkeypatch):
    """Azure's real client, with a stub credential, against a stand-in on this machine."""
    client = pytest.importorskip("azure.keyvault.secrets").SecretClient
    from azure.core.credentials import AccessToken

    class Credential:
        def get_token(self, *_, **__):
            return AccessToken("token", 2**40)

    write_certificate(certificate := tmp_path / "vault.pem")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    options = {"verify_challenge_resource": False, "connection_verify": str(certificate)}
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(vault, "open_vault", lambda url: client(url, Credential(), **options))
    with HTTPServer(("127.0.0.1", 0), VaultHandler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"https://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_key_vault(site, key_vault):
    def source(name):
        return {
            "database": f"mysql://me:${{keyvault:{key_vault}/secrets/{name}}}@db/x",
            "table": "t",
        }

    assert make_url(load(site, source=source("db")).feeds["t"].source.database).password == PASSWORD
    assert scrub(PASSWORD) == "***"
    with pytest.raises(DefinitionError, match="has no secret 'other'"):
        load(site, source=source("other"))


@pytest.mark.parametrize(
    ("keys", "top"),
    [
        ({"source": {"database": "mysql://db/${db}?password=${p}", "table": "t"}}, {}),
        ({"source": {"database": "mysql://me:x${p}y@db/${db}", "table": "t"}}, {}),
        ({"source": "${db}/${p}/*.csv"}, {"connections": {"c": {"password": "${p}"}}}),
    ],
)
def test_a_parameter_that_stands_for_a_password_is_no_part_of_names(site, keys, top):
    definition = load(site, top, {"p": "Hunter2Hunter2", "db": "shop"}, **keys)
    assert definition.source_params["t"] == {"db": "shop"}


@pytest.mark.parametrize("kind", ["files", "query"])
def test_a_secret_that_is_spelled_like_a_parameter_changes_no_name(site, monkeypatch, kind):
    site.deliver("north/a.csv", "n\n1\n")
    with closing(sqlite3.connect(site.folder / "a.db")) as database:
        database.execute("create table t as select 1 as n, 'north' as region")
    query = {"database": "sqlite:///a.db", "query": "select n from t where region = :region"}
    source = "inbox/${region}/*.csv" if kind == "files" else query
    top = {"params": {"region": "north"}}
    assert site.define(top, source=source).run().exit_code == 0
    monkeypatch.setenv("USER_NAME", "north")
    top["connections"] = {"other": {"user": "${env:USER_NAME}"}}
    assert site.define(top, source=source).run().exit_code == 0
    assert site.table().height == len(site.statuses()) == 1


def test_names_that_lack_a_parameter_which_a_secret_repeats_stay_so(site, monkeypatch):
    site.deliver("north/a.csv", "n\n1\n")
    site.define(source="inbox/north/*.csv").run()
    monkeypatch.setenv("USER_NAME", "north")
    top = {"params": {"region": "north"}, "connections": {"c": {"user": "${env:USER_NAME}"}}}
    site.define(top, source="inbox/${region}/*.csv").run()
    assert site.statuses() == [("a.csv", "loaded")]


def test_a_changed_setting_from_the_environment_is_noticed(site, monkeypatch):
    site.deliver("a.csv", "at\n2026-01-01 12:00\n")
    feed = {"source": "inbox/*.csv", "columns": {"at": "timestamp"}}
    site.define(**feed, format={"timezone": "${env:ZONE}"})
    monkeypatch.setenv("ZONE", "Europe/Paris")
    assert site.run().exit_code == 0
    site.define(**feed, format={"timezone": "${env:ZONE}"}, max_rejects=3)
    assert site.project.verify().exit_code == site.run().exit_code == 0
    assert not any("Paris" in path.read_text() for path in site.lake.glob("ledger/t/*.json"))
    monkeypatch.setenv("ZONE", "Asia/Tokyo")
    assert "`format` has changed. Run `forebay rebuild t`" in site.run().feeds[0].error
    assert site.project.show("t")["at"].item() == datetime(2026, 1, 1, 11, tzinfo=UTC)
    site.project.rebuild("t")
    assert site.rows("at") == [(datetime(2026, 1, 1, 3, tzinfo=UTC),)]
    assert site.run().exit_code == 0


@pytest.mark.parametrize("without_digest", [False, True])
def test_a_key_that_is_spelled_like_a_secret_stays_the_key(site, monkeypatch, without_digest):
    top = {"connections": {"other": {"user": "${env:USER_NAME}"}}}
    feed = {"source": "inbox/{date}.csv", "mode": "history", "key": "customer"}
    monkeypatch.setenv("USER_NAME", "customer")
    site.deliver("2026-01-01.csv", "customer,n\na,1\n")
    site.define(top, **feed).run()
    if without_digest:
        entry = next(site.lake.glob("ledger/t/*.json"))
        bare, count = re.subn(r"\*\*\*\w{8}", "***", entry.read_text())
        assert count == 1
        entry.write_text(bare)
    assert site.define(top, **feed, max_rejects=3).run().exit_code == 0
    monkeypatch.setattr(secrets, "_known", set())
    site.deliver("2026-01-02.csv", "customer,n\na,2\n")
    assert site.define(**feed).run(verify=True).exit_code == 0
    assert site.rows("n", "_is_current") == [("1", False), ("2", True)]


def test_a_suggested_command_shows_no_password(site):
    site.deliver("a.csv", "n\nx\n")
    top = {"connections": {"c": {"password": "${pw}"}}}
    site.define(top, source="inbox/*.csv", columns={"n": "integer"})
    said = site.cli("run", "--param", "pw=Hunter's2Hunter2").stdout
    site.cli("report", "--param", "pw=Hunter's2Hunter2")
    for text in (said, (site.folder / "report.html").read_text()):
        assert "pw=***" in text and "Hunter" not in text
