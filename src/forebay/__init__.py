"""Forebay turns delivered files and tables into Delta tables that can be trusted."""

from forebay.errors import (
    DefinitionError,
    ForebayError,
    NothingArrived,
    RebuildNeeded,
    SystemFault,
    UsageError,
)
lazy from forebay.delivery import Delivery
lazy from forebay.discover.demo import write_demo
lazy from forebay.discover.inspecting import inspect
lazy from forebay.discover.proposing import init
lazy from forebay.pipeline.results import FeedRecord, FeedResult, Result
lazy from forebay.project import Project
lazy from forebay.reconcile.comparing import assert_same, compare
lazy from forebay.reconcile.result import Comparison
lazy from forebay.reconcile.side import Side
lazy from forebay.reconcile.suite import compare_suite
lazy from forebay.report.comparison import write_comparison
lazy from forebay.report.overview import write_report

__all__ = [
    "Comparison",
    "DefinitionError",
    "Delivery",
    "FeedRecord",
    "FeedResult",
    "ForebayError",
    "NothingArrived",
    "Project",
    "RebuildNeeded",
    "Result",
    "Side",
    "SystemFault",
    "UsageError",
    "assert_same",
    "compare",
    "compare_suite",
    "init",
    "inspect",
    "write_comparison",
    "write_demo",
    "write_report",
]
