"""The engine's contract. Tasks are nested functions, since executors cannot import this file."""

import os
import random
import uuid
from decimal import Decimal

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from forebay.definition.secrets import conceal
from forebay.delivery import Refusal
from forebay.engines.choosing import open_engine
from forebay.engines.engine import Output
from forebay.errors import DefinitionError, SystemFault, UsageError

pytestmark = pytest.mark.xdist_group("spark")


@pytest.fixture
def engine(spark):
    with open_engine(spark) as (opened, _):
        yield opened


def cached(spark):
    return len(spark.sparkContext._jsc.getPersistentRDDs())


@pytest.mark.parametrize("way", ["spark", "connect"])
def test_frames_are_routed_and_drained_as_on_one_machine(request, way):
    def send(number):
        def task():
            frame = pl.DataFrame(
                {
                    "n": pl.Series([number, 2**100], dtype=pl.UInt128),
                    "^a.*$": [Decimal("1.50"), None],
                    "nothing": [None, None],
                    f"only {number % 2}": [[{"x": "é"}], []],
                }
            )
            return Output(number, {0: frame, 2: frame.clear(), 3 + number: frame})

        return task

    def receive(one, other):
        return Output((one, other))

    def exercise(address):
        with open_engine(address) as (engine, _):
            first = engine.run("first", [send(number) for number in range(9)])
            second = engine.run("second", [send(1)])
            nothing = engine.run("nothing", [])
            met = engine.run("meeting", [receive] * 6, [first, nothing, second], [second])
            frames = [*(frame for pair in met.values for frame in pair), *first.drain()]
            return first.values, [
                None if one is None else (one.schema, one.rows()) for one in frames
            ]

    assert exercise(request.getfixturevalue(way)) == exercise("embedded")


def test_large_frames_arrive_whole_and_in_order(engine):
    def block(route, task):
        numbers = pl.int_range(600_000, eager=True).shuffle(route)
        return pl.DataFrame({"n": numbers}).with_columns(route=route, task=task)

    def send(task):
        return lambda: Output(None, {route: block(route, task) for route in (2, 0, 1)})

    drained = list(engine.run("sending", [send(0), send(1)]).drain())
    assert len(drained) == 6
    for place, frame in enumerate(drained):
        assert_frame_equal(frame, block(*divmod(place, 2)))


def test_tasks_spread_over_both_executors_with_one_thread_each(engine):
    def where(_):
        import time

        time.sleep(1)
        return Output((os.getppid(), pl.thread_pool_size()))

    sent = engine.run("sending", [lambda: Output(None, {0: pl.DataFrame({"a": [1]})})])
    parents, threads = zip(*engine.run("asking", [where] * 2, [sent]).values, strict=True)
    assert len(set(parents)) == 2
    assert threads == (1, 1)
    assert (engine.buckets(10_000), engine.buckets(40 * 2**20)) == (1, 2)


def test_a_borrowed_session_is_left_as_it_was(spark):
    settings, held = spark.conf.getAll, cached(spark)
    with open_engine("spark") as (engine, _):
        engine.run("sending", [lambda: Output(None, {0: pl.DataFrame({"a": [1]})})])
        assert cached(spark) == held + 1
    assert (spark.conf.getAll, cached(spark)) == (settings, held)
    assert spark.range(3).count() == 3


def test_a_long_chain_of_stages_does_not_outgrow_spark(engine):
    def double(one, other):
        return Output(one["a"].item(), {0: one + other})

    stage = engine.run("first", [lambda: Output(None, {0: pl.DataFrame({"a": [1]})})])
    for _ in range(9):
        stage = engine.run("doubling", [double], [stage], [stage])
    assert stage.values == [2**8]


@pytest.mark.parametrize("repeatable", [True, False])
def test_a_stage_that_is_computed_again_must_route_the_same_rows(spark, engine, repeatable):
    def send():
        rows = random.sample(range(50), 50) if repeatable else [uuid.uuid4().hex]
        return Output(None, {0: pl.DataFrame({"a": rows})})

    sent = engine.run("sending", [send])
    spark.catalog.clearCache()
    count = [lambda rows: Output(rows.height)]
    if repeatable:
        assert engine.run("counting", count, [sent]).values == [50]
    else:
        with pytest.raises(SystemFault, match="gave other rows"):
            engine.run("counting", count, [sent])


@pytest.mark.parametrize(
    ("raised", "kind", "text"),
    [
        (Refusal("ragged", "line 3 of {}"), Refusal, "line 3 of ***"),
        (DefinitionError("no {} here"), DefinitionError, "no *** here"),
        (
            ValueError("bad {}"),
            SystemFault,
            "A Spark task failed: ValueError: bad ***. Running again may help.",
        ),
    ],
)
def test_an_error_comes_back_as_itself_without_secrets(engine, raised, kind, text):
    secret = conceal(f"s3cret-{uuid.uuid4().hex}")

    def fail():
        raise type(raised)(*(one.format(secret) for one in raised.args))

    with pytest.raises(kind) as caught:
        engine.run("failing", [lambda: Output(1), fail])
    assert (type(caught.value), str(caught.value)) == (kind, text)


def test_a_file_that_executors_cannot_see_is_named(engine, tmp_path):
    def read():
        raise FileNotFoundError(2, "No such file or directory", str(tmp_path))

    with pytest.raises(UsageError, match=f"executors cannot see {tmp_path}"):
        engine.run("reading", [read])


def test_executors_without_forebay_are_told_what_to_install(spark, engine, tmp_path, monkeypatch):
    (tmp_path / "forebay.py").write_text("raise ModuleNotFoundError(name='forebay')")
    python = tmp_path / "python"
    real = spark.sparkContext.pythonExec
    python.write_text(f'#!/bin/sh\nPYTHONPATH="{tmp_path}:$PYTHONPATH" exec "{real}" "$@"\n')
    python.chmod(0o755)
    monkeypatch.setattr(spark.sparkContext, "pythonExec", str(python))
    with pytest.raises(
        UsageError, match=r"^Spark's executors run .* cannot import 'forebay'\. Ins"
    ):
        engine.run("anything", [lambda: Output(1)])
