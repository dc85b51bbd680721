import json
import logging
import shlex
from typing import NamedTuple

import pytest

from forebay.cli.main import execute


class Said(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture(autouse=True)
def _logger_as_it_was():
    logger = logging.getLogger("forebay")
    handlers, level = logger.handlers[:], logger.level
    yield
    logger.handlers = handlers
    logger.setLevel(level)


@pytest.fixture
def cli(site, capsys, monkeypatch):
    """Runs a command line in this process, in the site's folder."""
    monkeypatch.chdir(site.folder)

    def call(line):
        code = execute(shlex.split(line))
        return Said(code, *capsys.readouterr())

    return call


@pytest.fixture
def shop(site):
    """Two good days of history, and a third with one bad value."""
    columns = {"id": "integer", "city": "string", "due": "decimal(18,2)"}
    site.define(source="inbox/c_{date}.csv", columns=columns, mode="history", key=["id"])
    site.deliver("c_2026-01-05.csv", "id,city,due\n1,Leeds,1.10\n2,Graz,2\n3,Cork,3\n")
    site.deliver("c_2026-01-06.csv", "id,city,due\n1,York,1.10\n2,Graz,2\n4,Lyon,4\n")
    site.deliver("c_2026-01-07.csv", "id,city,due\n1,York,1.10\n2,Graz,plenty\n4,Lyon,5\n")
    return site
