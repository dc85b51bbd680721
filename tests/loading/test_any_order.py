"""Random deliveries, corrections, retractions and releases, against the model and a clean run."""

import itertools
import os
import random
import shutil
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta

import model
import pytest
from support import Site

START = datetime(2026, 1, 1, tzinfo=UTC)
SEEDS = int(os.environ.get("FOREBAY_SEEDS", "2"))
STEPS = 12
CHANGES = {"snapshot": "changes", "deleted_when": {"op": "D"}}
FEEDS = {
    "snapshots": {"mode": "history"},
    "snapshots in parts": {"mode": "history", "parts": "all", "deleted_when": {"op": "D"}},
    "timed snapshots": {"mode": "history", "valid_from": "at"},
    "changes": {"mode": "history", **CHANGES, "order_by": ["n"]},
    "timed changes": {"mode": "history", **CHANGES, "valid_from": "at", "end_of_time": True},
    "upsert": {"mode": "upsert", **CHANGES, "order_by": ["n"]},
    "timed upsert": {"mode": "upsert", **CHANGES, "valid_from": "at"},
    "upsert from snapshots": {"mode": "upsert", "snapshot": "full", "partition_by": ["v"]},
    "append": {"mode": "append"},
    "replace": {"mode": "replace", "parts": "all"},
}


class World:
    def __init__(self, site, settings, seed, options):
        self.site, self.settings, self.options = site, settings, options
        self.random = random.Random(seed)
        self.mode = settings["mode"]
        self.keyed = self.mode in ("history", "upsert")
        self.full = self.keyed and settings.get("snapshot", "full") == "full"
        self.files = {}
        self.sent = defaultdict(list)
        self.feed = {
            "source": "inbox/{date}_*.csv",
            "columns": {
                "id": "integer",
                "v": "integer",
                "op": "string",
                "at": "date",
                "n": "integer",
            },
            "drift": "add",
            "max_rejects": 2,
            **({"key": ["id"], "ignore": self.ignored()} if self.keyed else {}),
            **settings,
        }
        site.define(**self.feed)

    def ignored(self):
        used = {
            self.settings.get("valid_from"),
            *self.settings.get("order_by", ()),
            *self.settings.get("deleted_when", ()),
        }
        return [name for name in ("op", "at", "n") if name not in used]

    def write(self, name):
        pick = self.random
        extra = pick.random() < 0.15
        keys = [key for key in range(1, 7) if pick.random() < 0.7]
        if self.settings != FEEDS["timed snapshots"]:
            keys += pick.choices(range(1, 7), k=pick.choice([0, 0, 1, 3]))
        pick.shuffle(keys)
        lines, rows = ["id,v,op,at,n" + ",w" * extra], []
        for key in keys:
            v, op, n = (
                pick.choice([1, 1, 1, 2, None]),
                pick.choice("UUUUUD"),
                pick.choice([1, 2, None]),
            )
            at, w = (
                START + timedelta(days=pick.randrange(-2, 9)),
                pick.choice([None, "x"]) if extra else None,
            )
            fault = pick.choice(["value"] * 3 + ["key", "ragged", "null key"] + [None] * 60)
            cells = (
                {"key": "?", "null key": ""}.get(fault, key),
                "?" if fault == "value" else v,
                op,
                at.date(),
                n,
                *[w] * extra,
            )
            lines.append(
                ",".join("" if one is None else str(one) for one in cells)
                + ",,x" * (fault == "ragged")
            )
            row = model.Row(
                key if fault in (None, "value") else fault,
                (v, w),
                len(lines),
                bad=bool(fault) and (self.keyed or fault != "null key"),
                delete=op == "D" and "deleted_when" in self.settings,
                at=at if "valid_from" in self.settings else None,
                order=n if "order_by" in self.settings else None,
            )
            rows.append(row)
        text = "\n".join(lines) + "\n"
        self.files[text] = rows
        self.sent[name].append(text)
        self.site.deliver(name, text)

    def step(self):
        known = self.site.deliveries()
        action = self.random.choice(["deliver"] * 6 + ["revert", "retract", "release"])
        several = "parts" in self.settings or not self.full or self.random.random() < 0.1
        if action == "retract" and known:
            return self.site.project.retract("t", self.random.choice(known)["id"], **self.options)
        held = [one for one in known if one["status"] in ("quarantined", "retracted")]
        if action == "release" and held:
            return self.site.project.release("t", self.random.choice(held)["id"], **self.options)
        if action == "revert" and self.sent:
            name = self.random.choice(sorted(self.sent))
            self.site.deliver(name, self.random.choice(self.sent[name]))
        else:
            for _ in range(self.random.choice([1, 1, 2, 3])):
                date = (START + timedelta(days=self.random.randrange(7))).date()
                self.write(f"{date}_{self.random.choice('ab') if several else 'a'}.csv")
        result = self.site.run(**self.options)
        assert result.feeds[0].error is None
        return result

    def days(self):
        """The loaded deliveries as the model takes them, with their counts checked on the way."""
        days = []
        for date, group in itertools.groupby(self.site.deliveries(), lambda one: one["date"]):
            group = list(group)
            loaded = [one for one in group if one["status"] == "loaded"]
            rows = []
            for one in loaded:
                [path] = self.site.lake.glob(f"raw/t/*/{one['id']}/{one['name']}")
                rows += [
                    row._replace(origin=(one["id"], row.origin))
                    for row in self.files[path.read_text()]
                ]
            _, repeats, conflicts = model.settle(rows) if self.keyed else (None, 0, [])
            assert sum(one["rows_read"] for one in loaded) == len(rows)
            assert sum(one["rows_duplicate"] for one in loaded) == repeats
            rejected = {row.origin for row in rows if row.bad} | {row.origin for row in conflicts}
            listed = self.site.project.rejects("t").select("delivery", "line").rows()
            assert {one for one in listed if one[0] in {one["id"] for one in loaded}} == rejected
            assert sum(one["rows_rejected"] for one in loaded) == len(rejected)
            standing = {one["name"] for one in group if one["status"] in ("loaded", "duplicate")}
            whole = all(one["name"] in standing for one in group if one["status"] == "quarantined")
            blind = any(row.key in ("key", "ragged") for row in rows)
            if loaded and (whole or self.mode != "replace"):
                days.append((datetime.fromisoformat(date), rows, whole and not blind))
        return days

    def expected(self):
        days = self.days()
        if not self.keyed:
            days = days[-1:] if self.mode == "replace" else days
            return [
                (None if row.key == "null key" else row.key, row.values, date, None, row.origin)
                for date, rows, _ in days
                for row in rows
                if not row.bad
            ]
        if self.mode == "upsert":
            return model.latest(days, self.full)
        if not self.full:
            return model.from_changes(days)
        return (
            model.from_timed_snapshots if "valid_from" in self.settings else model.from_snapshots
        )(days)

    def found(self):
        return [
            (
                row["id"],
                (row["v"], row.get("w")),
                row.get("_valid_from") or row.get("_date"),
                None if row.get("_is_current") else row.get("_valid_to"),
                (row["_delivery"], row["_line"]),
            )
            for row in self.site.table().to_dicts()
        ]


def contents(site):
    table = site.table()
    return table.schema, Counter(table.rows())


def assert_periods_are_sound(versions):
    by_key = defaultdict(list)
    for key, _, start, end, _ in versions:
        by_key[key].append((start, end))
    for periods in by_key.values():
        periods.sort(key=lambda period: period[0])
        assert all(end is None or start < end for start, end in periods)
        assert all(
            end is not None and end <= start for (_, end), (start, _) in itertools.pairwise(periods)
        )


def exercise(site, kind, seed, options, steps=STEPS):
    world = World(site, FEEDS[kind], seed, options)
    for _ in range(steps):
        world.step()
        found = world.found()
        assert Counter(found) == Counter(world.expected())
        if world.mode == "history":
            assert_periods_are_sound(found)
        twin = site.folder.with_name("twin")
        shutil.rmtree(twin, ignore_errors=True)
        shutil.copytree(site.folder, twin)
        Site(twin).project.rebuild("t")
        assert Site(twin).statuses() == site.statuses()
        assert contents(Site(twin)) == contents(site)


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("kind", FEEDS)
def test_the_table_is_a_function_of_the_loaded_deliveries(site, kind, seed):
    # Odd seeds get so little memory that every bucket is tiny and every frame spills.
    exercise(site, kind, seed, {"memory": 6000} if seed % 2 else {})
