"""Puts a repro script together, with as little of the user's data as shows the fault."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

import torch

from graphscope.execute.errors import UnrunnableError
from graphscope.execute.jobs.launch import run_job
from graphscope.experiments.script import user_data
from graphscope.experiments.script.lowering import (
    MODULES,
    Data,
    LoweringSource,
    cannot_be_saved,
    lowering_source,
)
from graphscope.experiments.shrink.cut import Cut
from graphscope.experiments.shrink.fault import RootCause
from graphscope.experiments.shrink.provenance import Provenance
from graphscope.experiments.shrink.search import Shrunk
from graphscope.experiments.shrink.source import indented, loading
from graphscope.experiments.trial import Lower
from graphscope.model import GraphscopeError
from graphscope.model.identity import A_PATH, stable_name

_OWN_VARIABLES = ("cut", "error", "found", "generator", "graphscope", "program", "report", "trace")
_MOST_EXPECTED_LETTERS = 80
_NO_CUT = (
    "no cut of the program showed the fault, so there is no script; it may depend on the names of "
    "modules, or on the range of a dynamic size"
)


@dataclass(frozen=True, slots=True)
class Script:
    text: str
    weights: str | None
    """A sentence on the weights that it holds or may hold, or None if it has none."""


class ScriptWriter:
    """It takes the lowering's source at once, before any trial has changed what that refers to."""

    def __init__(self, lower: Lower) -> None:
        self._lowering: LoweringSource | str
        """Or why there is none. That is no reason not to shrink."""
        try:
            self._lowering = lowering_source(lower, _OWN_VARIABLES)
        except GraphscopeError as error:
            self._lowering = str(error)
        except Exception as error:  # noqa: BLE001 - it calls the methods of the user's objects
            self._lowering = f"the lowering cannot be written into a script: {error!r}"

    def script(self, shrunk: Shrunk) -> Script:
        cut, lowering = shrunk.cut, self._lowering
        if cut is None:
            raise GraphscopeError(_why_no_cut(shrunk))
        if isinstance(lowering, str):
            raise GraphscopeError(lowering)
        needed = _needed_owners(shrunk, cut, lowering)
        owners = _owners_of_real_data(lowering, needed)
        holds = _what_it_holds(cut.holds, shrunk.needs_its_values, owners)
        header = [
            f"# Expected: {shrunk.fault.message!a}",
            f"# {holds}",
            "# It exits with 1 on that fault, with 2 on any other error, and else with 0.",
        ]
        text = "\n".join([*header, *_program(shrunk, cut, lowering, needed)]) + "\n"
        has_weights = Provenance.WEIGHTS in cut.holds or bool(owners)
        return Script(text, holds if has_weights else None)


def _why_no_cut(shrunk: Shrunk) -> str:
    if shrunk.stopped == "no cut shows the fault":
        return _NO_CUT
    if shrunk.stopped == "nothing can be cut":
        reason = shrunk.cut_error or "the program has no ops"
        return f"no cut of the program could be made, so there is no script: {reason}"
    return f"the search stopped ({shrunk.stopped}) before it had a cut, so there is no script"


def _what_it_holds(holds: Provenance, is_needed: bool, owners: list[str]) -> str:
    reason = "The fault needs them." if is_needed else "The search stopped before it tried others."
    sentences = []
    if Provenance.WEIGHTS in holds:
        sentences += ["It holds weights of the model, or values computed from them."]
        if Provenance.INPUTS in holds:
            sentences.append("It holds values from the example inputs too.")
        sentences.append(reason)
    elif Provenance.INPUTS in holds:
        sentences += ["It holds values from the example inputs.", reason]
    if owners:
        names = ", ".join(owners)
        sentences.append(f"It holds data that the lowering refers to, maybe weights: {names}.")
    elif not sentences:
        return "Its weights and inputs are random."
    elif Provenance.WEIGHTS not in holds:
        sentences.insert(0, "Its weights are random.")
    return " ".join(sentences)


def _needed_owners(shrunk: Shrunk, cut: Cut, lowering: LoweringSource) -> list[str]:
    """The lowering's variables whose data the script needs. Each is tried with made-up data."""
    owners = list(dict.fromkeys(data.owner for data in lowering.data))
    lowering = replace(lowering, folders=())  # This process finds the user's modules already.
    needed = owners
    for owner in owners:
        fewer = [other for other in needed if other != owner]
        if _shows_fault("\n".join(_program(shrunk, cut, lowering, fewer))):
            needed = fewer
    return needed


def _owners_of_real_data(lowering: LoweringSource, needed: list[str]) -> list[str]:
    irreplaceable = [data.owner for data in lowering.data if user_data.made_up(data.value) is None]
    return list(dict.fromkeys([*needed, *irreplaceable, *lowering.owners_of_numbers]))


def _shows_fault(script: str) -> bool:
    try:
        return run_job(lambda: _ends_on_fault(script))
    except UnrunnableError:
        return False


def _ends_on_fault(script: str) -> bool:
    try:
        with torch.enable_grad():  # It is on in a fresh process, and off in a job.
            exec(compile(script, "repro.py", "exec"), {"__name__": "__main__"})
    except SystemExit as end:
        return end.code not in (0, 2)
    except Exception:  # noqa: BLE001 - the script lets no exception out but the fault
        return True
    return False


def _program(
    shrunk: Shrunk, cut: Cut, lowering: LoweringSource, real_owners: Collection[str]
) -> list[str]:
    """The script below its header."""
    cause = shrunk.fault.cause
    body = [
        *(f"sys.path.insert(0, {folder!r})" for folder in lowering.folders),
        *lowering.imports,
        *_data(lowering, real_owners),
        *lowering.lines,
        "",
        *_cut_function(cut),
        "",
        "program = cut()",
    ]
    if cause is not None:
        lines = _expecting_exception(body, lowering.function, cause)
    else:
        lines = _expecting_finding(body, lowering.function, shrunk)
    text = "\n".join(lines)
    used = [module for module in MODULES if re.search(rf"\b{module}\b", text)]
    return [f"import {', '.join(used)}", "", *_without_double_gaps(lines)]


def _data(lowering: LoweringSource, real_owners: Collection[str]) -> list[str]:
    lines = ["generator = torch.Generator().manual_seed(0)"] if lowering.data else []
    for data in lowering.data:
        expression = None if data.owner in real_owners else user_data.made_up(data.value)
        lines.append(f"{data.variable} = {expression or _embedded(data)}")
    return lines


def _embedded(data: Data) -> str:
    try:
        return user_data.embedded(data.value)
    except Exception as error:  # noqa: BLE001 - any object may refuse in any way
        raise cannot_be_saved(data.owner, error) from None


def _cut_function(cut: Cut) -> list[str]:
    saved = [f"saved = {loading(cut.saved)}"] if cut.saved else []
    return ["def cut():", *indented([*saved, *cut.lines, "return program"])]


def _expecting_exception(body: list[str], function: str, cause: RootCause) -> list[str]:
    # Counters, addresses and paths may differ in another process.
    start = re.split(r"0x|/|\n", cause.message)[0][:_MOST_EXPECTED_LETTERS]
    said = f"{cause.type_name}: {start}" if cause.message else f"{cause.type_name}\n"
    expected = re.sub(r"\d", "", said)
    return [
        "try:",
        *indented([*body, f"{function}(program)"]),
        "except BaseException as error:",
        '    report = "".join(traceback.format_exception(error))',
        f'    if {expected!a} in re.sub(r"\\d", "", report):',
        "        raise",
        "    traceback.print_exc()",
        "    sys.exit(2)",
    ]


def _expecting_finding(body: list[str], function: str, shrunk: Shrunk) -> list[str]:
    finding = shrunk.fault.finding
    assert finding is not None
    wanted = (finding.rule, finding.severity)
    step = shrunk.fault.analysis.steps[finding.step]
    # A step's name may hold a path, which is another one where the script runs.
    start = stable_name(step).removesuffix(A_PATH)
    on_its_step = f"f.step.name.startswith({start!a})"
    if start == step.name:
        on_its_step = f"f.step.name == {start!a}"
    recorded = [
        "import graphscope",
        "",
        f"with graphscope.record(verify={shrunk.needs_verify}) as trace:",
        f"    {function}(program)",
        f"found = [f for f in trace.findings if (f.rule, f.severity) == {wanted!r}]",
        f"found = [f.message for f in found if {on_its_step}]",
    ]
    return [
        "try:",
        *indented([*body, *recorded]),
        "except BaseException:",
        "    traceback.print_exc()",
        "    sys.exit(2)",
        'sys.exit("\\n".join(found) if found else 0)',
    ]


def _without_double_gaps(lines: list[str]) -> list[str]:
    kept = lines[:1]
    for line in lines[1:]:
        if line or kept[-1]:
            kept.append(line)
    return kept
