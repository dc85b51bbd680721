"""Real servers on 127.0.0.1, each started once for the tests that ask for it."""

import base64
import getpass
import hashlib
import hmac
import os
import shutil
import signal
import socket
import struct
import subprocess
import threading
import time
import urllib.request
import uuid
from contextlib import contextmanager, suppress
from email.utils import formatdate
from pathlib import Path

import pytest

PREFIX = Path(os.environ.get("FOREBAY_SERVICES", "/opt/forebay-services"))
_STARTUP_SECONDS = 90


def missing(what):
    """Skips the test. In CI, where every service is installed, fails it."""
    reason = f"{what} is not installed; `source .ci/services` installs it"
    return pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)


def program(name, *extra_folders):
    folders = [os.environ.get("PATH", ""), *map(str, extra_folders)]
    return shutil.which(name, path=os.pathsep.join(folders)) or missing(name)


def everything_in(folder):
    """The names and the contents of its files, to search for a secret."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    return "".join(f"{path} {path.read_bytes().decode('latin-1')}" for path in files)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serve(command, port, log_path, env=None, ready=None):
    """Runs a server. It is up when its port is open and `ready()`, if given, is true."""
    with open(log_path, "ab") as log:
        process = subprocess.Popen(
            list(map(str, command)),
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + _STARTUP_SECONDS
        while not _is_up(port, ready):
            if process.poll() is not None or time.monotonic() > deadline:
                pytest.fail(f"{command[0]} did not start:\n{Path(log_path).read_text()[-3000:]}")
            time.sleep(0.05)
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(3)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _is_up(port, ready):
    try:
        socket.create_connection(("127.0.0.1", port), 1).close()
        return ready is None or ready()
    except OSError:
        return False


def _request(method, url, headers=None):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(urllib.request.Request(url, None, headers or {}, method=method), timeout=20):
        return True


class Relay:
    """Stands before a server, notes what is asked, and can die after so many bytes of answer."""

    def __init__(self, port):
        self._target, self._asked = port, bytearray()
        self.budget, self.recovers = float("inf"), False
        self._reset, self._choosing = None, threading.Lock()
        self._door = socket.create_server(("127.0.0.1", 0))
        self.port = self._door.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def requests(self):
        """The first line of each HTTP request since the last call."""
        lines, self._asked = self._asked.decode(errors="replace").splitlines(), bytearray()
        return [line for line in lines if line.endswith("HTTP/1.1")]

    def reset(self, *, landed):
        """Breaks the connection of the next HTTP request: before the server has it or, if
        `landed`, as the server answers."""
        self._reset = landed

    @property
    def has_reset(self):
        return self._reset is None

    def close(self):
        self._door.shutdown(socket.SHUT_RDWR)
        self._door.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._door.accept()
                server = socket.create_connection(("127.0.0.1", self._target))
                doomed = threading.Event()
                for ends in ((client, server, False, doomed), (server, client, True, doomed)):
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, sink, answering, doomed):
        with source, suppress(OSError):
            while data := source.recv(65536):
                if not answering:
                    self._asked += data
                    if self._dooms(data, doomed):
                        _abort(source)
                        return
                elif doomed.is_set():
                    _abort(sink)
                    return
                elif (left := self.budget - len(data)) >= 0:
                    self.budget = left
                else:
                    self.budget = float("inf") if self.recovers else 0
                    break
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)

    def _dooms(self, data, doomed):
        """Whether the connection is to break at once."""
        with self._choosing:
            if self.has_reset or not data.partition(b"\r\n")[0].endswith(b" HTTP/1.1"):
                return False
            landed, self._reset = self._reset, None
        doomed.set()
        return not landed


def _abort(connection):
    """The peer sees a reset, and not an orderly end."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.shutdown(socket.SHUT_RD)  # wakes the thread that reads it
    connection.close()


class ObjectService:
    """`connection` is an entry for `connections`, and `env` gives the same by the environment."""

    def put(self, url, content):
        """Delivers a file, with none of Forebay's code."""
        bucket, _, key = url.partition("://")[2].partition("/")
        self.client(bucket).put(key, content.encode() if isinstance(content, str) else content)

    def keys(self, url):
        bucket, _, folder = url.partition("://")[2].partition("/")
        return sorted(one["path"] for one in self.client(bucket).list(folder).collect())


class Minio(ObjectService):
    user, secret = "tester", "minio-s3cret/key+1"

    def __init__(self, port, folder):
        self.port, self.folder = port, folder
        self.endpoint = f"http://127.0.0.1:{port}"
        self.connection = {
            "endpoint": self.endpoint,
            "region": "us-east-1",
            "access_key_id": self.user,
            "secret_access_key": self.secret,
        }
        self.options = {f"aws_{key}": value for key, value in self.connection.items()}
        self.env = {key.upper(): value for key, value in self.options.items()}
        self.options["allow_http"] = "true"

    def bucket(self):
        """The URL of a new, empty bucket."""
        name = f"b{uuid.uuid4().hex[:12]}"
        self.create(name)
        return f"s3://{name}"

    def create(self, path):
        """A PUT without a body: a bucket, or a folder as consoles make it."""
        from botocore.auth import S3SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import Credentials

        request = AWSRequest("PUT", f"{self.endpoint}/{path}")
        S3SigV4Auth(Credentials(self.user, self.secret), "s3", "us-east-1").add_auth(request)
        _request("PUT", request.url, dict(request.headers))

    def client(self, bucket):
        from obstore.store import S3Store

        return S3Store(bucket, config=self.connection, client_options={"allow_http": True})


class Azurite(ObjectService):
    """Two accounts, `first` and `second`. Without a name, the methods mean the first."""

    accounts = {  # noqa: RUF012
        name: base64.b64encode(f"key of the {name} account".encode()).decode()
        for name in ("first", "second")
    }

    def __init__(self, port, account="first"):
        self.port, self.account, self.secret = port, account, self.accounts[account]
        self.endpoint = f"http://127.0.0.1:{port}/{account}"
        self.connection = {
            "endpoint": self.endpoint,
            "account_name": account,
            "account_key": self.secret,
        }
        self.env = {
            "AZURE_STORAGE_USE_EMULATOR": "true",
            "AZURITE_BLOB_STORAGE_URL": f"http://127.0.0.1:{port}",
            "AZURE_STORAGE_ACCOUNT_NAME": account,
            "AZURE_STORAGE_ACCOUNT_KEY": self.secret,
        }
        self.options = {**self.connection, "allow_http": "true"}

    def bucket(self, name=None):
        """The URL of a new, empty container."""
        name = name or f"c{uuid.uuid4().hex[:12]}"
        headers = {"x-ms-date": formatdate(usegmt=True), "x-ms-version": "2023-11-03"}
        lines = ["PUT", *[""] * 11, *(f"{key}:{value}" for key, value in headers.items())]
        lines += [f"/{self.account}/{self.account}/{name}", "restype:container"]
        signature = hmac.digest(
            base64.b64decode(self.secret), "\n".join(lines).encode(), hashlib.sha256
        )
        headers["Authorization"] = (
            f"SharedKey {self.account}:{base64.b64encode(signature).decode()}"
        )
        _request("PUT", f"{self.endpoint}/{name}?restype=container", headers)
        return f"az://{name}"

    def client(self, container):
        from obstore.store import AzureStore

        config = {**self.connection, "use_emulator": False}
        return AzureStore(container, config=config, client_options={"allow_http": True})


class Sftp:
    """OpenSSH, serving this machine's files to the current user."""

    def __init__(self, port, folder):
        self.port, self.user = port, getpass.getuser()
        for name in ("host_key", "user_key"):
            keygen = [program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / name]
            subprocess.run(keygen, check=True)
        self.private_key, self.known_hosts = folder / "user_key", folder / "known_hosts"
        self.host_key = " ".join((folder / "host_key.pub").read_text().split()[:2])
        self.known_hosts.write_text(f"[127.0.0.1]:{port} {self.host_key}\n")
        self.connection = {"private_key": str(self.private_key), "host_key": self.host_key}

    def url(self, path, port=None):
        return f"sftp://{self.user}@127.0.0.1:{port or self.port}{path}"


@pytest.fixture(scope="session", autouse=True)
def _no_real_cloud():
    """No test can find a developer's credentials, or ask a metadata service for some."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [one for one in os.environ if one.startswith(("AWS_", "AZURE_", "GOOGLE_"))]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AZURE_CONFIG_DIR"):
            patch.setenv(name, os.devnull)
        yield


@contextmanager
def running_minio(folder):
    binary = program("minio", PREFIX / "minio/bin")
    service = Minio(free_port(), folder)
    env = {"MINIO_ROOT_USER": service.user, "MINIO_ROOT_PASSWORD": service.secret}
    env |= dict.fromkeys(("MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"), "off")
    command = [binary, "server", folder / "data", "--address", f"127.0.0.1:{service.port}"]
    command += ["--certs-dir", folder / "certs"]
    with serve(command, service.port, folder / "log", env, service.bucket):
        yield service


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with running_minio(tmp_path_factory.mktemp("minio")) as service:
        yield service


@pytest.fixture(scope="session")
def azurite(tmp_path_factory):
    binary = program("azurite-blob", PREFIX / "azurite/node_modules/.bin")
    service = Azurite(free_port())
    command = [binary, "--blobHost", "127.0.0.1", "--blobPort", service.port, "--silent"]
    command += ["--inMemoryPersistence", "--skipApiVersionCheck", "--disableTelemetry"]
    env = {"AZURITE_ACCOUNTS": ";".join(f"{name}:{key}" for name, key in Azurite.accounts.items())}
    with serve(command, service.port, tmp_path_factory.mktemp("azurite") / "log", env):
        yield service


@pytest.fixture(scope="session")
def sftp(tmp_path_factory):
    binary, folder = program("sshd", "/usr/sbin"), tmp_path_factory.mktemp("sshd")
    service = Sftp(free_port(), folder)
    settings = {
        "ListenAddress": f"127.0.0.1:{service.port}",
        "HostKey": folder / "host_key",
        "AuthorizedKeysFile": folder / "user_key.pub",
        "PidFile": "none",
        "UsePAM": "no",
        "StrictModes": "no",
        "Subsystem": "sftp internal-sftp",
        "ForceCommand": "internal-sftp -R",
        "DisableForwarding": "yes",
    }
    (folder / "config").write_text("".join(f"{key} {value}\n" for key, value in settings.items()))
    with suppress(PermissionError):  # sshd needs this folder only when it runs as root
        os.makedirs("/run/sshd", exist_ok=True)
    with serve([binary, "-D", "-e", "-f", folder / "config"], service.port, folder / "log"):
        yield service
