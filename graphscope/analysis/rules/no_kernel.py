"""The rule `no-kernel`: a finished program calls an op that no known library has."""

from collections.abc import Iterator
from dataclasses import dataclass

from graphscope.analysis.blame.makers import Made, Makers
from graphscope.analysis.facts.loading import OperatorRow, executorch_version, operators
from graphscope.analysis.facts.modules import source_of
from graphscope.analysis.facts.results import Owner, owners
from graphscope.analysis.rules.rule import UNTRIED, Rule
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import listed, who
from graphscope.model import Finding, Severity, Step
from graphscope.model.pte import KERNEL
from graphscope.plugins.libraries import OLDEST_RELEASE, first_offer
from graphscope.plugins.registry import backends_in

_CORE_NAMESPACES = (
    "aten", "cortex_m", "dim_order_ops", "et_copy", "executorch_prim", "prims",
    "quantized_decomposed",
)  # fmt: skip
"""Only ExecuTorch is expected to bring their kernels."""


@dataclass(frozen=True, slots=True)
class _Verdict:
    severity: Severity
    lack: str
    """The finding's first sentence."""
    outcome: str
    advice: str | None = None
    """In place of the rule's."""


def no_kernel(timeline: Timeline) -> Iterator[Finding]:
    if not timeline.recording.ptes:
        return
    makers = Makers(timeline)
    # One export may be lowered several times, and its op is one fault.
    faults: dict[tuple[Step, _Verdict], dict[str, Made]] = {}
    for owner in owners(timeline):
        for row in operators(owner):
            verdict = _verdict(timeline, owner, row) if row.kind == KERNEL else None
            if verdict is None:
                continue
            for path in row.nodes:
                made = makers.of(owner, path)
                faults.setdefault((made.step, verdict), {})[made.path] = made
    for (step, verdict), by_path in faults.items():
        origin = _origin(timeline, step, list(by_path.values()))
        message = f"{verdict.lack} {origin} {verdict.outcome}"
        advice = f"{verdict.advice} {UNTRIED}" if verdict.advice else None
        yield Finding(
            NO_KERNEL.name, verdict.severity, step.index, tuple(by_path), message, advice=advice
        )


def _verdict(timeline: Timeline, owner: Owner, row: OperatorRow) -> _Verdict | None:
    version, offer = executorch_version(owner), first_offer(row.name)
    if row.library is not None:
        if version or offer is None or offer.since == OLDEST_RELEASE:
            return None
        lack = f"{offer.library} has a kernel for {row.name} only from ExecuTorch {offer.since} on."
        return _Verdict("note", lack, "An older runtime fails to load the file, with error 0x14.")
    lack = f"No known library has a kernel for {row.name}"
    if owner.result.pte and row.name in owner.result.pte.own_kernels:
        return _Verdict("note", f"{lack}.", "This process had one, which the app must link too.")
    if offer is not None:
        # A file that was opened may be meant for another runtime than the one installed here.
        return _Verdict(
            "warning" if owner.result.is_bare_file else "error",
            f"ExecuTorch {version} has no kernel for {row.name}, so it will not load the file.",
            f"Loading fails with error 0x14. From ExecuTorch {offer.since} on, {offer.library} "
            "has the kernel.",
            f"Build the runtime from ExecuTorch {offer.since} or later, or write that line with "
            "ops that have kernels.",
        )
    if _is_core(timeline, row.name):
        outcome = "Loading fails with error 0x14."
        return _Verdict("error", f"{lack}, so the file will not load.", outcome)
    return _Verdict(
        "warning",
        f"{lack}, so the app must link one of its own.",
        "Without that, loading fails with error 0x14.",
        "Link the op's kernel into the app. If you also load that library into this process "
        "before to_executorch, this warning becomes a note.",
    )


def _is_core(timeline: Timeline, operator: str) -> bool:
    """A backend may put ops of its own into ATen's namespace. Its vendor has their kernels."""
    namespace = operator.partition("::")[0]
    if namespace == "aten":
        backends = backends_in(timeline.recording)
        return not any(operator.startswith(backend.operators) for backend in backends)
    return namespace in _CORE_NAMESPACES


def _origin(timeline: Timeline, step: Step, nodes: list[Made]) -> str:
    """The sentence that names the nodes, the step that made them and their lines."""
    first = nodes[0]
    names = listed([made.path.rpartition("/")[2] for made in nodes])
    lines = dict.fromkeys(source_of(made.node) for made in nodes if made.node)
    where = listed([line for line in lines if line is not None])
    place = f", at {where}" if where else ""
    if not first.is_new:
        return f"It is called by {names}{place}."
    out_of = f" from {first.out_of}" if first.out_of else ""
    return f"{who(timeline, step)} made {names}{out_of}{place}."


NO_KERNEL = Rule(
    name="no-kernel",
    test=no_kernel,
    needs=("to_executorch",),
    manual="findings.md#no-kernel",
    advice="Write that line with ops that have kernels, give the op to a backend that takes it, "
    "or link a kernel of your own.",
    can_cause_exception=False,
    shrinkable=False,
)
