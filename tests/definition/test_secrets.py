"""Secrets reach the setting that needs them, and nothing else."""

import json
import ssl
import threading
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
