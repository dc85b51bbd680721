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
    from forebay.discover.inspecting import inspect
    from forebay.discover.proposing import init
    from forebay.pipeline.results import FeedResult, Result
    from forebay.project import Project
    from forebay.reconcile.comparing import assert_same, compare

__all__ = [
    "DefinitionError",
    "Delivery",
    "FeedResult",
    "ForebayError",
    "NothingArrived",
    "Project",
    "RebuildNeeded",
    "Result",
    "SystemFault",
    "UsageError",
    "assert_same",
    "compare",
    "init",
    "inspect",
]

# Imported on first use, so that `forebay --help` loads no data library.
_HOMES = {
    "Delivery": "delivery",
    "FeedResult": "pipeline.results",
    "Project": "project",
    "Result": "pipeline.results",
    "assert_same": "reconcile.comparing",
    "compare": "reconcile.comparing",
    "init": "discover.proposing",
    "inspect": "discover.inspecting",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'forebay' has no attribute '{name}'")
    return getattr(import_module(f"forebay.{_HOMES[name]}"), name)
