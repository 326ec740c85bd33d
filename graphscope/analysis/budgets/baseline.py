"""Sets the methods of a file beside those of its baseline: the same, the new and the gone."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from graphscope.analysis.budgets.causes import costlier, places_in_words
from graphscope.analysis.budgets.costs import Place
from graphscope.analysis.budgets.rows import Row, method_name
from graphscope.analysis.budgets.steps import MethodSteps, step_names, steps_in_words
from graphscope.analysis.comparison.alignment import Alignment
from graphscope.analysis.comparison.pairing import MethodPair, ResultPair
from graphscope.analysis.facts.delegation import keeps_no_passes
from graphscope.analysis.figures import MethodFacts
from graphscope.analysis.reports.sections import has_answer
from graphscope.analysis.wording import listed


class Baseline:
    """In `alignment`, A is the baseline and B is the file, of which `judged` are checked."""

    def __init__(self, alignment: Alignment, judged: Sequence[MethodFacts]) -> None:
        self._alignment = alignment
        self._judged = judged
        self._pairs: dict[MethodFacts, tuple[ResultPair, MethodPair]] = {}
        self._gone: list[str] = []
        self._other_programs: list[str] = []
        """Those that a `.pte` or an ETRecord could not have held beside its one program."""
        for results in alignment.results:
            is_out_of_reach = results.b is None and keeps_no_passes(alignment.b)
            for pair in results.methods:
                if pair.a and pair.b and pair.b in judged:
                    self._pairs[pair.b] = results, pair
                elif pair.a and has_answer(pair.a):
                    lost = self._other_programs if is_out_of_reach else self._gone
                    lost.append(method_name(pair.a))

    def counterpart(self, facts: MethodFacts) -> MethodFacts | None:
        return self._pairs[facts][1].a if facts in self._pairs else None

    def explained(self, row: Row) -> Row:
        """With the modules and the steps behind its change."""
        alignment, cause = self._alignment, row.gate.cause
        _, pair = self._pairs[row.facts]
        worse, better = pair.sides if row.is_better else reversed(pair.sides)
        places = costlier(cause.costs(worse, better), cause.costs(better, worse))
        row = replace(row, module=places_in_words(places))
        if keeps_no_passes(alignment.a) or keeps_no_passes(alignment.b):
            return row
        return replace(row, step=self._steps(row, [place for alike in places for place in alike]))

    def _steps(self, row: Row, places: Sequence[Place]) -> str | None:
        """A method that has come or gone stands for all of its steps."""
        results, own = self._pairs[row.facts]
        names, methods = [], []
        for pair in results.methods if row.gate.is_of_program else [own]:
            if pair.a and pair.b:
                methods.append(MethodSteps(self._alignment, results, pair))
            else:
                names.append(f"method {pair.method} ({'gone' if pair.a else 'new'})")
        positions: set[int] = set()
        if places:
            positions = positions.union(*(row.gate.cause.steps(one, places) for one in methods))
        names += step_names(self._alignment, positions)
        if not names:
            firsts = (steps.first_difference_in_words() for steps in methods)
            names = [first for first in firsts if first is not None]
        return steps_in_words(list(dict.fromkeys(names))) or None

    def unchecked(self, rows: Sequence[Row]) -> Iterator[str]:
        has_figures = any(map(has_answer, (*self._alignment.a.methods, *self._judged)))
        partial = [row for row in rows if row.before and row.before.is_partial]
        for row in partial:
            assert row.before is not None
            figure = f"the {row.gate.name} of {row.owner}"
            yield f"A figure of the baseline was not measured: {figure}. {row.before.remark}"
        if self._gone:
            yield f"Gone since the baseline, and so not measured: {listed(self._gone)}."
        elif has_figures and not any(row.is_compared for row in rows):
            yield "Nothing was compared: no model has a figure in both the file and the baseline."

    def notes(self) -> Iterator[str]:
        new = [facts for facts in self._judged if has_answer(facts) and facts not in self._pairs]
        if new:
            yield f"New since the baseline: {listed([method_name(facts) for facts in new])}."
        if changed := [facts for facts, (_, pair) in self._pairs.items() if pair.has_other_weights]:
            names = [method_name(facts) for facts in changed]
            yield f"With other weights than in the baseline: {listed(names)}."
        if self._other_programs:
            yield f"Not compared, since the file holds one program: {listed(self._other_programs)}."
