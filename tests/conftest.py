import pytest
from support import Site

pytest_plugins = ["services", "database_services"]


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "project")
