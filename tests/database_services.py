"""Real PostgreSQL and MariaDB servers, and a new database on them for each test."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from glob import glob
from pathlib import Path
from uuid import uuid4

import pytest
from services import free_port, program, serve

PASSWORD = "s3cr3t-Tr0ub4dor"
# PostgreSQL will not run as root.
AS_NOBODY = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"] * (os.getuid() == 0)


class Database:
    """A database as a test sets it up and looks into it, with none of Forebay's code."""

    def __init__(self, vendor, url, connect):
        self.vendor, self.url, self.connect = vendor, url, connect

    def __str__(self):
        return self.url

    def sql(self, *statements):
        """Runs and commits the statements. Returns the rows of the last."""
        with closing(self.connect()) as connection:
            cursor = connection.cursor()
            for statement in statements:
                cursor.execute(statement)
            return [tuple(row) for row in cursor.fetchall()] if cursor.description else []


class Server:
    def __init__(self, vendor, port):
        self.vendor, self.port = vendor, port

    def connect(self, name=None):
        login = {"host": "127.0.0.1", "port": self.port, "user": "loader", "password": PASSWORD}
        if self.vendor == "postgresql":
            import psycopg

            return psycopg.connect(**login, dbname=name or "postgres", autocommit=True)
        import pymysql

        quotes = "SET sql_mode = 'ANSI_QUOTES', time_zone = '+00:00'"
        return pymysql.connect(**login, database=name, autocommit=True, init_command=quotes)

    def is_up(self):
        try:
            self.connect().close()
        except Exception:
            return False
        return True

    def new_database(self):
        name = f"d{uuid4().hex[:12]}"
        Database(self.vendor, "", self.connect).sql(f"CREATE DATABASE {name}")
        url = f"{self.vendor}://loader:{PASSWORD}@127.0.0.1:{self.port}/{name}"
        return Database(self.vendor, url, lambda: self.connect(name))


@contextmanager
def _server_folder():
    """Outside pytest's own folder, which another user may not enter."""
    folder = Path(tempfile.mkdtemp(prefix="forebay-db-"))
    try:
        if AS_NOBODY:
            shutil.chown(folder, "nobody", "nogroup")
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def running_postgres():
    folders = sorted(glob("/usr/lib/postgresql/*/bin"), reverse=True)
    initdb, postgres = (program(name, *folders) for name in ("initdb", "postgres"))
    with _server_folder() as folder:
        (folder / "password").write_text(PASSWORD)
        options = f"-U loader -A md5 -E UTF8 --locale=C.UTF-8 --no-sync --pwfile={folder}/password"
        command = [*AS_NOBODY, initdb, "-D", folder / "data", *options.split()]
        subprocess.run(command, check=True, capture_output=True, cwd=folder)
        server = Server("postgresql", free_port())
        # An odd zone and date style, so that no test passes only under the usual ones.
        settings = [
            "listen_addresses=127.0.0.1",
            "unix_socket_directories=",
            "fsync=off",
            "timezone=Asia/Kolkata",
            "datestyle=ISO,DMY",
        ]
        command = [*AS_NOBODY, postgres, "-D", str(folder / "data"), "-p", str(server.port)]
        command += [f"--{setting}" for setting in settings]
        with serve(command, server.port, folder / "log", ready=server.is_up):
            yield server


@pytest.fixture(scope="session")
def postgres_server():
    with running_postgres() as server:
        yield server


@pytest.fixture(scope="session")
def mariadb_server():
    install, mariadbd = program("mariadb-install-db"), program("mariadbd", "/usr/sbin")
    with _server_folder() as folder:
        shared = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=16M"]
        shared += ["--user=nobody"] * bool(AS_NOBODY)
        command = [install, *shared, "--auth-root-authentication-method=normal", "--skip-test-db"]
        subprocess.run(command, check=True, capture_output=True)
        (folder / "users.sql").write_text(
            f"GRANT ALL ON *.* TO loader@'127.0.0.1' IDENTIFIED BY '{PASSWORD}'"
            " WITH GRANT OPTION;\n"
        )
        server = Server("mysql", free_port())
        options = (
            f"--port={server.port} --bind-address=127.0.0.1 --socket={folder}/socket"
            f" --init-file={folder}/users.sql --skip-name-resolve --default-time-zone=+05:30"
            " --character-set-server=utf8mb4 --innodb-flush-log-at-trx-commit=0"
        )
        command = [mariadbd, *shared, *options.split()]
        with serve(command, server.port, folder / "log", ready=server.is_up):
            yield server


@pytest.fixture
def postgres(postgres_server):
    return postgres_server.new_database()


@pytest.fixture
def mariadb(mariadb_server):
    return mariadb_server.new_database()


@pytest.fixture
def sqlite(tmp_path):
    file = tmp_path / "data.db"
    return Database(
        "sqlite", f"sqlite:///{file}", lambda: sqlite3.connect(file, isolation_level=None)
    )


@pytest.fixture(params=["sqlite", "postgres", "mariadb"])
def database(request):
    return request.getfixturevalue(request.param)


def refusal(result):
    """The message of a run whose one feed stopped with exit code 2."""
    assert result.exit_code == 2, result.to_json()
    return result.to_json()["feeds"][0]["error"]
