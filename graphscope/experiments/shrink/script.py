"""Writes a cut and its lowering as a script that shows their fault."""

from collections.abc import Callable
from typing import Any

from graphscope.experiments.shrink.cut import Cut
from graphscope.experiments.shrink.definitions import Definitions
from graphscope.experiments.shrink.source import packed

_VALUES = {
    "nothing": "Its weights and inputs are random.",
    "inputs": "Its weights are random. It holds inputs from the model, which the fault needs.",
    "weights": "It holds weights and inputs from the model, which the fault needs.",
}


def script(
    cut: Cut, lower: Callable[..., Any], expected: str, rule: str | None, verify: bool
) -> str:
    """With no `rule`, the fault is an exception, and the script needs no graphscope."""
    known = Definitions()
    known.define("lower", lower)
    shown = [f"found = [finding for finding in trace.findings if finding.rule == {rule!r}]"]
    recorded = [
        "import graphscope as gs",
        "",
        f"with gs.record(verify={verify}) as trace:",
        "    lower(program)",
        *shown,
        'raise SystemExit("\\n".join(finding.message for finding in found) or 0)',
    ]
    # The names of the lowering stay apart from those of the cut.
    lines = [
        f"# Expected: {expected!a}",
        f"# {_VALUES[cut.kept]}",
        *["# It also holds tensors that the lowering refers to."] * known.has_tensors,
        *known.lines,
        "",
        "",
        "def cut():",
        f"    import {'base64, io, ' * bool(cut.saved)}math, operator, torch",
        "",
        *([f"    saved = {packed(cut.saved)}", ""] if cut.saved else ()),
        *(f"    {line}".rstrip() for line in cut.lines),
        "    return program",
        "",
        "",
        "program = cut()",
        *(recorded if rule else ["lower(program)"]),
    ]
    return "\n".join(lines) + "\n"
