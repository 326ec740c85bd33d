"""A JupyterLab explorer for the lowering of PyTorch programs.

PYTEST_DONT_REWRITE keeps pytest from warning that a plugin's package was imported before it.
"""

import sys
from typing import TYPE_CHECKING, Any

from graphscope.api.comparison import Comparison
from graphscope.api.diff import Diff
from graphscope.api.findings import Finding
from graphscope.api.fix import Fix, Fixes
from graphscope.api.functions import compare, diff, load, show, snapshot
from graphscope.api.improve import improve
from graphscope.api.own_rules import rule
from graphscope.api.recording import record, step
from graphscope.api.repro import Repro, shrink
from graphscope.api.rows import Delegate, History
from graphscope.api.skip import skip
from graphscope.api.snapshot import Node, Snapshot
from graphscope.api.step import Step
from graphscope.api.summary import Summary
from graphscope.api.trace import Trace
from graphscope.model import GraphscopeError
from graphscope.plugins.backend import Backend, QuantMeta, ReasonTable
from graphscope.plugins.blob import BlobContents

# In a notebook the explorer is about to be shown, and its first picture should not wait for this.
if TYPE_CHECKING or "ipykernel" in sys.modules:
    from graphscope.explorer.widget import Explorer

__all__ = [
    "Backend",
    "BlobContents",
    "Comparison",
    "Delegate",
    "Diff",
    "Explorer",
    "Finding",
    "Fix",
    "Fixes",
    "GraphscopeError",
    "History",
    "Node",
    "QuantMeta",
    "ReasonTable",
    "Repro",
    "Snapshot",
    "Step",
    "Summary",
    "Trace",
    "compare",
    "diff",
    "improve",
    "load",
    "record",
    "rule",
    "show",
    "shrink",
    "skip",
    "snapshot",
    "step",
]


def __getattr__(name: str) -> Any:
    # The widget libraries take longer to import than all the rest.
    if name == "Explorer":
        from graphscope.explorer.widget import Explorer

        return Explorer
    raise AttributeError(f"module 'graphscope' has no attribute {name!r}")


def load_ipython_extension(ipython: Any) -> None:
    """`%load_ext graphscope` adds the `%%graphscope` cell magic."""
    from graphscope.magic import load_ipython_extension as register

    register(ipython)
