import os
import re
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest
from browser import chromium

import forebay
from forebay.report.calendar import calendar


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as opened:
        yield opened


def texts(tab, selector):
    return tab.ask(f"[...document.querySelectorAll({selector!r})].map(one => one.textContent)")


def fits(tab):
    tab.ask("document.querySelectorAll('details').forEach(one => one.open = true)")
    return tab.ask("document.documentElement.scrollWidth <= innerWidth")


def test_the_demos_report_tells_its_story(site, cli, tab):
    cli("demo")
    page = site.folder / "forebay-demo/report.html"
    tab.open(page, width=1100)
    if os.environ.get("FOREBAY_REWRITE_DOCS"):
        tab.screenshot(Path(__file__).parents[2] / "docs/report.png")
    assert texts(tab, "h1") == ["1 delivery needs a decision"]
    assert texts(tab, ".lines td")[:3] == ["6", "balance", "overdue"]
    assert [texts(tab, f"i.{state}") for state in ("late", "gap", "quarantined")] == [
        ["8"],
        ["13"],
        ["15"],
    ]
    assert "2026-01-15: 0 loaded, 37 rejected" in texts(tab, "svg title")
    assert "Verified" in texts(tab, ".facts b")
    assert [url for url in tab.requests if not url.startswith("data:")] == [page.as_uri()]

    release = next(one for one in texts(tab, ".steps code") if "release" in one)
    assert cli(release.removeprefix("forebay") + " --project forebay-demo").code == 0
    assert cli("report --project forebay-demo --json").json["needs_attention"] == []
    tab.open(site.folder / "report.html")
    assert texts(tab, "h1") == ["All is well"]


@pytest.mark.parametrize("width", [360, 1280])
@pytest.mark.parametrize("dark", [False, True])
def test_users_text_stays_text_and_fits_the_screen(site, cli, tab, width, dark):
    markup = "<img src=x onerror=alert(1)>" + "w" * 90
    site.define(source="inbox/*.csv", columns={markup: "integer"})
    site.deliver(f"{markup}.csv", f"{markup}\n</table>{markup}\n")
    site.deliver("good.csv", f"{markup}\n1\n")
    site.run()
    cli("report")
    tab.open(site.folder / "report.html", width, dark)
    assert texts(tab, "img, script") == []
    assert texts(tab, "mark") == [f"</table>{markup}"]
    assert fits(tab)
    red = int(re.search(r"\d+", tab.ask("getComputedStyle(document.body).backgroundColor"))[0])
    assert (red < 60) == dark


def test_values_can_be_left_out(shop, cli):
    shop.deliver("c_2026-01-08.csv", "id,Headless,due\n2,Graz,2\n")
    shop.run()
    cli("report --out full.html")
    cli("report --no-values")
    for value in ("plenty", "Headless"):
        assert value in (shop.folder / "full.html").read_text()
        assert value not in (shop.folder / "report.html").read_text()
    assert "<td>3</td><td><span>due</span></td>" in (shop.folder / "report.html").read_text()


def test_schema_changes_and_a_failed_verification_show(site, cli, tab):
    site.define(source="inbox/{date}.csv")
    assert cli("report").code == 0
    assert "Nothing has arrived yet" in (site.folder / "report.html").read_text()
    for day, text in enumerate(["a,b\n1,2\n", "a,b,c\n1,2,3\n", "a,c\n1,3\n"], 1):
        site.deliver(f"2026-01-0{day}.csv", text)
    site.run()
    raw = next(site.lake.glob("raw/**/2026-01-01.csv"))
    raw.unlink()
    raw.write_text("a,b\n1,9\n")
    assert cli("verify").code == 1
    assert cli("report --json").json["needs_attention"] == ["t"]
    tab.open(site.folder / "report.html")
    assert texts(tab, "h1") == ["1 table differs from raw"]
    assert texts(tab, ".added, .absent") == ["+ c string", "− b"]


def on_days(model, days):
    instants = (datetime(day.year, day.month, day.day, tzinfo=UTC) for day in days)
    return [replace(model, id=f"{at:016x}", date=one) for at, one in enumerate(instants)]


def test_ten_thousand_deliveries_make_a_light_page(shop, tab, monkeypatch):
    good, _, bad = shop.run().deliveries
    days = [date(1998, 1, 1) + timedelta(number) for number in range(10_000)]
    deliveries = [*on_days(good, days[:-1]), bad]
    changes = {one.date: {"changed": 5} for one in deliveries}
    record = forebay.FeedRecord("t", deliveries, changes, None)
    monkeypatch.setattr(forebay.Project, "record", lambda *_: record)
    page = shop.folder / "report.html"
    forebay.write_report(shop.project, page)
    assert page.stat().st_size < 1_000_000
    tab.open(page, width=360)
    assert len(texts(tab, "i.loaded")) == 9_999
    assert len(texts(tab, "rect")) < 250
    assert tab.ask("document.body.scrollHeight") < 3000
    assert fits(tab)


def january(*days):
    return [date(2026, 1, 1) + timedelta(day - 1) for day in days]


@pytest.mark.parametrize(
    ("days", "gaps"),
    [
        (january(1, 2, 3, 5, 6), january(4)),
        (january(5, 6, 7, 8, 9, 12, 14), january(13)),
        (january(5, 12, 26, 33, 40), january(19)),
        (january(5, 7, 9, 12, 14, 16, 19, 23, 26, 28, 30), january(21)),
        (january(1, 32, 91, 121), [date(2026, 3, 1)]),
        (january(3, 20, 21, 95, 300), []),
        ([*january(1, 2, 3), date(9999, 12, 31)], []),
    ],
    ids=["daily", "weekdays", "weekly", "thrice a week", "monthly", "irregular", "far future"],
)
def test_gaps_follow_the_feeds_own_rhythm(days, gaps):
    now = datetime.now(UTC)
    model = forebay.Delivery("id", "name", now, True, "", "", 1, now, 1, "", status="loaded")
    assert calendar(on_days(model, days)).gaps == gaps


def test_good_new_rows_hide_no_failed_verification(site, cli):
    site.define(source="inbox/{date}.csv").deliver("2026-01-01.csv", "n\n1\n")
    assert cli("run --verify").code == cli("report").code == 0
    assert "Partly verified" in (site.folder / "report.html").read_text()
    next(site.lake.glob("tables/t/*.parquet")).write_bytes(b"lost")
    assert cli("verify").code == 1
    site.deliver("2026-01-02.csv", "n\n2\n")
    assert cli("run --verify").code == 0
    assert cli("report --json").json["needs_attention"] == ["t"]
    assert cli("rebuild t").code == 0
    assert cli("report --json").json["needs_attention"] == []
    assert "Not verified" in (site.folder / "report.html").read_text()


def test_a_release_after_the_verification_shows(shop, cli):
    cli("run")
    for line, changed in (("verify", False), ("release t c_2026-01-07.csv", True)):
        assert cli(line).code == cli("report").code == 0
        assert (
            "the table has changed since" in (shop.folder / "report.html").read_text()
        ) is changed


def test_a_feed_that_waits_for_a_rebuild_is_not_well(site, cli, tab):
    site.define(source="inbox/{date}.csv").deliver("2026-01-01.csv", "n\n1\n")
    site.run()
    site.define(source="inbox/{date}.csv", columns={"n": "integer"})
    assert cli("report --json").json["needs_attention"] == ["t"]
    tab.open(site.folder / "report.html")
    assert texts(tab, "h1") == ["1 table needs a rebuild"]
    assert "declared as integer" in texts(tab, ".problem p")[0]
