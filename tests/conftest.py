import pytest
from support import Site


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "project")
