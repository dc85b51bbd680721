"""Forebay turns delivered files and tables into Delta tables that can be trusted."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from forebay.errors import (
    DefinitionError,
    ForebayError,
    NothingArrived,
    RebuildNeeded,
    SystemFault,
    UsageError,
)

if TYPE_CHECKING:
    from forebay.delivery import Delivery
    from forebay.discover.demo import write_demo
    from forebay.discover.inspecting import inspect
    from forebay.discover.proposing import init
    from forebay.pipeline.results import FeedRecord, FeedResult, Result
    from forebay.project import Project
    from forebay.reconcile.comparing import assert_same, compare
    from forebay.reconcile.result import Comparison
    from forebay.reconcile.side import Side
    from forebay.reconcile.suite import compare_suite
    from forebay.report.comparison import write_comparison
    from forebay.report.overview import write_report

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

# Imported on first use, so that `forebay --help` loads no data library.
_HOMES = {
    "Comparison": "reconcile.result",
    "Side": "reconcile.side",
    "Delivery": "delivery",
    "FeedRecord": "pipeline.results",
    "FeedResult": "pipeline.results",
    "Project": "project",
    "Result": "pipeline.results",
    "assert_same": "reconcile.comparing",
    "compare": "reconcile.comparing",
    "compare_suite": "reconcile.suite",
    "write_comparison": "report.comparison",
    "init": "discover.proposing",
    "inspect": "discover.inspecting",
    "write_demo": "discover.demo",
    "write_report": "report.overview",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'forebay' has no attribute '{name}'")
    return getattr(import_module(f"forebay.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
