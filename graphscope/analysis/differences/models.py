"""What differs for each model on its own: the step, the findings and the figures."""

from collections import defaultdict
from dataclasses import dataclass

from graphscope.analysis.comparison.alignment import Alignment
from graphscope.analysis.comparison.pairing import MethodPair, ResultPair
from graphscope.analysis.diff.diff import Diff
from graphscope.analysis.differences.changes import moved_figures
from graphscope.analysis.differences.findings import LoneFinding, lone_findings_of
from graphscope.analysis.differences.search import disparities_by_layer
from graphscope.analysis.facts.model_names import UNNAMED
from graphscope.analysis.facts.results import Result
from graphscope.model.traits import COMPILES_FRAME

_OTHER_STEPS = "other steps"


@dataclass(frozen=True, slots=True)
class DifferingStep:
    """The first innermost pair of steps whose own work differs."""

    position: int
    method: str | None
    """None unless it is the first for just one of several methods."""
    diff: Diff
    inputs_differ: bool
    """Then the difference is older than any recorded step."""


@dataclass(frozen=True, slots=True)
class ModelChange:
    name: str
    """That in A and that in B, if they differ."""
    only_in: str | None = None
    """A or B, if the other side has no result of this model."""
    steps: tuple[DifferingStep, ...] = ()
    findings: tuple[LoneFinding, ...] = ()
    figures: tuple[tuple[str, ...], ...] = ()
    """For each that has moved: its name, A, B and the change."""
    details: tuple[str, ...] = ()
    """Sentences on the methods, the layers and the ops."""
    has_other_weights: bool = False

    @property
    def differs(self) -> bool:
        return bool(self.only_in or self.steps or self.findings or self.figures or self.details)


def model_changes(alignment: Alignment) -> list[ModelChange]:
    """One for each model of either side, and one more if steps that led to no result differ."""
    changes = [_model_change(alignment, results) for results in alignment.results]
    position = alignment.first_rewrite_among(alignment.boundaries_in(alignment.other_stages))
    steps = () if position is None else (_differing_step(alignment, position, None),)
    findings = tuple(lone_findings_of(alignment, None))
    if steps or findings:
        changes.append(ModelChange(_OTHER_STEPS, steps=steps, findings=findings))
    return changes


def _model_change(alignment: Alignment, results: ResultPair) -> ModelChange:
    names = (_name(result) for result in (results.a, results.b) if result)
    name = " → ".join(dict.fromkeys(name for name in names if name)) or UNNAMED
    findings = tuple(lone_findings_of(alignment, results))
    if results.a is None or results.b is None:
        only_in = "A" if results.a else "B"
        return ModelChange(name, only_in, _raising_steps(alignment, results), findings)
    details = []
    for method in results.methods:
        if len(method.sides) == 1:
            details.append(f"The method {method.method} is only in {'A' if method.a else 'B'}.")
    details += [found.message for found in disparities_by_layer(alignment, results)]
    return ModelChange(
        name=name,
        steps=_differing_steps(alignment, results),
        findings=findings,
        figures=tuple(moved_figures(results)),
        details=tuple(details),
        has_other_weights=any(method.has_other_weights for method in results.methods),
    )


def _name(result: Result) -> str | None:
    """Most compiled functions are called `forward`, and their frames also say where they are."""
    return result.step.name if COMPILES_FRAME in result.step.traits else result.model


def _differing_steps(alignment: Alignment, results: ResultPair) -> tuple[DifferingStep, ...]:
    """One for each method that both sides have. A step that is first for several comes once."""
    methods_at: dict[int, list[MethodPair]] = defaultdict(list)
    for method in results.methods:
        if len(method.sides) == 2:
            boundaries = alignment.boundaries_in(alignment.stages_of_method(method))
            position = alignment.first_rewrite_among(boundaries, method)
            if position is not None:
                methods_at[position].append(method)
    return tuple(
        _differing_step(alignment, position, methods[0] if len(methods) == 1 else None)
        for position, methods in sorted(methods_at.items())
    )


def _raising_steps(alignment: Alignment, results: ResultPair) -> tuple[DifferingStep, ...]:
    """A side may lack the result because its first step on the model raised."""
    for position in alignment.stages_of(results):
        pair = alignment.pairs[position]
        if pair.a and pair.b and bool(pair.a.error) != bool(pair.b.error):
            return (_differing_step(alignment, position, None),)
    return ()


def _differing_step(
    alignment: Alignment, position: int, method: MethodPair | None
) -> DifferingStep:
    return DifferingStep(
        position=position,
        method=method.name_among_several if method else None,
        diff=alignment.diff(position, method),
        inputs_differ=alignment.inputs_differ(position, method),
    )
