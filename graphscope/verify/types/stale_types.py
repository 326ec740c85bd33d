"""Follows stale `meta["val"]` through a recording, to find the steps after which it lasts."""

from collections import Counter
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from graphscope.capture.snapshot.targets import live_graphs_of
from graphscope.capture.steps.instrument import Call, Live
from graphscope.capture.steps.programs import part
from graphscope.model import Check, ValueType
from graphscope.verify.types.graph_types import GraphTypes, Mismatch, Typer

_TRACING = ("export", "run_decompositions")


@dataclass(frozen=True, slots=True)
class _Claim:
    step: int
    path: str
    mismatch: Mismatch


class TypeInstrument:
    def __init__(self) -> None:
        self._typer = Typer()
        self._before: dict[int, GraphTypes | None] = {}
        """For each open step."""
        self._open: list[_Claim] = []
        """Stale types that a later step of the same stage may still repair."""
        self._lasting: list[_Claim] = []
        self._outputs: dict[int, tuple[ValueType | None, ...]] = {}
        self._backends: list[int] = []
        """The open preprocess steps."""

    def opened(self, call: Call, before: Live | None) -> None:
        if call.kind == "preprocess":
            self._backends.append(call.index)
        self._before[call.index] = self._types(before)

    def closed(self, call: Call, after: Live | None, result: Any, raised: bool) -> None:
        before = self._before.pop(call.index, None)
        if after is not None and not raised and call.kind == "stage" and call.name in _TRACING:
            self._typer.trust(after.snapshot)
        types = None if raised else self._types(after)
        if types is not None and before is not None:
            self._settle(call, before, types)
        if types is not None and types.outputs and not self._backends:
            self._outputs[call.index] = types.outputs
        if call.kind == "preprocess":
            self._backends = [index for index in self._backends if index != call.index]
            self._seal(call.index)
        elif call.kind in ("stage", "round") and not self._before:
            self._seal(0)

    def finish(self, recording: object = None) -> tuple[Check, ...]:
        claims = sorted(self._lasting + self._open, key=lambda claim: claim.step)
        by_step = {step: list(group) for step, group in groupby(claims, lambda claim: claim.step)}
        self._typer = Typer()
        return tuple(
            _check(step, by_step.get(step, []), self._outputs.get(step, ()))
            for step in sorted({*by_step, *self._outputs})
        )

    def _seal(self, first_step: int) -> None:
        self._lasting += [claim for claim in self._open if claim.step >= first_step]
        self._open = [claim for claim in self._open if claim.step < first_step]

    def _settle(self, call: Call, before: GraphTypes, after: GraphTypes) -> None:
        """Drops the claims that this step repaired, and adds those that no inner step made."""
        if not (after.stale or self._open):
            return
        was = Counter(mismatch for _, mismatch in before.stale)
        now = Counter(mismatch for _, mismatch in after.stale)
        self._open = [
            claim
            for claim in self._open
            if claim.mismatch in now or not (claim.step > call.index or claim.mismatch in was)
        ]
        new = now - was - Counter(c.mismatch for c in self._open if c.step > call.index)
        for path, mismatch in sorted(after.stale, key=lambda entry: entry in before.stale):
            if new[mismatch] > 0 and not (self._backends and mismatch.conventional):
                new[mismatch] -= 1
                self._open.append(_Claim(call.index, path, mismatch))

    def _types(self, live: Live | None) -> GraphTypes | None:
        if live is None:
            return None
        graph, bodies = live.snapshot, live_graphs_of(live.target)
        if graph.methods:
            stale = [
                (f"{name}/{path}", mismatch)
                for name, method in graph.subgraphs.items()
                for path, mismatch in self._typer.of(method, bodies.get(name)).stale
            ]
            return GraphTypes(tuple(stale))
        body = next(iter(bodies.values()), None)
        if live.branch:
            self._typer.of(part(graph, live.branch), body)
        return self._typer.of(graph, None if live.branch else body)


def _check(step: int, claims: list[_Claim], outputs: tuple[ValueType | None, ...]) -> Check:
    lines = [
        f"{claim.path} says {claim.mismatch.stated}, "
        f"but {claim.mismatch.target} gives {claim.mismatch.inferred}"
        for claim in claims
    ]
    nodes = tuple(claim.path for claim in claims)
    outcome: Any = "differs" if claims else "same"
    return Check(step, "types", outcome, "\n".join(lines), nodes, outputs=outputs)
