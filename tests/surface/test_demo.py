import pytest


def test_the_demo_can_be_run_twice_and_then_played_with(site, cli):
    first = cli("demo")
    assert (first.code, first.err) == (0, "")
    assert cli("release customers customers_2026-01-15.csv --project forebay-demo").code == 0
    assert cli("demo") == first
    statuses = [one["status"] for one in cli("demo --json").json["feeds"][0]["deliveries"]]
    assert (statuses.count("loaded"), statuses.count("quarantined")) == (8, 1)


@pytest.mark.parametrize("name", ["forebay.yaml", "inbox/mine.csv"])
@pytest.mark.parametrize("was_a_demo", [False, True])
def test_the_demo_overwrites_nobodys_work(site, cli, name, was_a_demo):
    if was_a_demo:
        cli("demo mine")
    mine = site.folder / "mine" / name
    mine.parent.mkdir(parents=True, exist_ok=True)
    mine.write_text("my work")
    before = sorted(site.folder.rglob("*"))
    said = cli("demo mine")
    assert (said.code, mine.read_text()) == (2, "my work")
    assert "Name a new folder" in said.err
    assert sorted(site.folder.rglob("*")) == before
