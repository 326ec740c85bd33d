"""Searches the converted graphs cheaply, and confirms what it finds by real lowerings."""

from dataclasses import dataclass

from graphscope.analysis.facts.fixes import Score
from graphscope.analysis.wording import counted, first_sentence
from graphscope.execute.errors import UnrunnableError
from graphscope.experiments.improve.accuracy.choice import Choice, measured, shown
from graphscope.experiments.improve.accuracy.graph_search import GraphSearch
from graphscope.experiments.improve.accuracy.own import Own, own_part
from graphscope.experiments.improve.accuracy.same_model import digests_of
from graphscope.experiments.improve.accuracy.watch import Watch
from graphscope.experiments.improve.edit import Edit
from graphscope.experiments.improve.lowering import Lowered
from graphscope.experiments.improve.measure import metric_in_runtime
from graphscope.experiments.improve.problem import Problem, error_text
from graphscope.experiments.improve.search import LimitReachedError, Search, Tried
from graphscope.verify.accuracy.groups import Group

NO_SET = "The search ended before it had found any layers to leave in float."
_NOT_EVERY_SET = "The search ended before it had tried other sets of layers to leave in float."
_MOST_ROUNDS = 5
_LEAST_GAIN_DB = 0.1


@dataclass(frozen=True, eq=False)
class _Confirmed:
    choice: Choice
    edit: Edit
    lowered: Lowered
    score: Score


class Rounds:
    """Each is a cheap search and a real lowering. After one falls short, the aim is higher."""

    def __init__(self, search: Search, watch: Watch, own: Own, before: Score) -> None:
        assert search.problem.target is not None
        self._search = search
        self._problem = search.problem
        self._watch = watch
        self._own = own
        self._before = before
        self._best: _Confirmed | None = None
        self._target = self._aim = search.problem.target
        self._graphs: list[GraphSearch] = []
        self._lowered: dict[frozenset[Group], float] = {frozenset(): before.value}
        """What each set really gave. One that was refused counts as just short of the target."""
        self._has_refused = False
        self._trials = 0
        self._reserve = min(search.lowering_seconds[0], search.seconds_left / 2)
        """The seconds that the cheap search leaves for a lowering."""

    def run(self) -> None:
        try:
            self._run()
        except (KeyboardInterrupt, LimitReachedError):
            self._offer(is_cut_short=True)
            self._note_what_is_left()
            raise
        self._offer(is_cut_short=False)
        if self._best is None and self._graphs:
            self._note_no_fix()

    def _run(self) -> None:
        for _ in range(_MOST_ROUNDS):
            choice = self._searched()
            if choice is None:
                return
            if choice.groups not in self._lowered:
                self._confirm(choice)
            real = self._lowered[choice.groups]
            if real >= self._target or choice.score < self._aim:
                return
            self._aim = choice.score + self._target - real

    def _searched(self) -> Choice | None:
        """If it is stopped, its best set so far is still lowered. An interrupt wants only a Fix."""
        try:
            self._advance()
        except (KeyboardInterrupt, LimitReachedError) as stop:
            is_wanted = self._best is None or isinstance(stop, LimitReachedError)
            if is_wanted and (choice := self._unconfirmed()):
                self._confirm(choice, "; interrupt to stop that")
            raise
        return self._choice()

    def _advance(self) -> None:
        problem, examples, managers = self._problem, self._watch.examples, self._own.managers
        if not self._graphs:
            for quantized in self._own.graphs:
                try:
                    graph = GraphSearch(quantized, problem, examples, managers, self._on_trial)
                    graph.first_score()
                    self._graphs.append(graph)
                except UnrunnableError as error:
                    self._search.note(f"A quantized graph was not searched: {error}")
        for graph in self._graphs:
            try:
                graph.advance(self._aim)
            except UnrunnableError as error:
                self._search.note(f"The search of a quantized graph ended early: {error}")

    def _on_trial(self) -> None:
        """A trial is no lowering, so only the time limits it."""
        seconds_left = self._search.seconds_left
        if seconds_left <= 0 or (seconds_left < self._reserve and self._unconfirmed()):
            raise LimitReachedError("time limit")
        self._trials += 1
        self._search.progress(f"searching for layers to leave in float, trial {self._trials}")

    def _choice(self) -> Choice | None:
        best = {graph: graph.best(self._aim) for graph in self._graphs}
        points = {graph: point for graph, point in best.items() if point is not None}
        return Choice(points, self._own.graphs) if points else None

    def _unconfirmed(self) -> Choice | None:
        """The best set so far, unless that has been lowered."""
        choice = self._choice()
        return choice if choice and choice.groups not in self._lowered else None

    def _confirm(self, choice: Choice, hint: str = "") -> None:
        search, problem = self._search, self._problem
        search.progress(f"lowering with {counted(len(choice.groups), 'layer')} in float{hint}")
        edit = choice.edit(self._watch.quantized, digests_of(problem.program))
        watch = Watch(problem.positional_names)
        needs_graphs = problem.metric is not None and not self._before.in_runtime
        is_watched = needs_graphs or len(search.before.analysis.methods) > 1
        lowered = search.lower([*edit.intercepts, *(watch.intercepts() if is_watched else ())])
        after = self._judged(lowered, watch)
        if isinstance(after, str):
            search.note(f"{choice.leaving()} was not kept, since {after}")
            self._has_refused = True
            # The next round tries the next larger set.
            small_step = min((self._target - self._before.value) / 20, 1)
            self._lowered[choice.groups] = self._target - small_step
            return
        best = self._best.score if self._best else self._before
        least_gain = _LEAST_GAIN_DB if problem.metric is None else 0
        if after.value >= self._target or after.value > best.value + least_gain:
            self._best = _Confirmed(choice, edit, lowered, after)
        self._lowered[choice.groups] = after.value

    def _judged(self, lowered: Lowered, watch: Watch) -> Score | str:
        """Its accuracy, or why it is no fix."""
        if lowered.error is not None:
            return f"the lowering then raised {error_text(lowered.error)}"
        if errors := lowered.new_errors(self._search.before):
            return f"it brings a new error: {first_sentence(errors[0].message)[0]}"
        try:
            after = score_of(self._problem, lowered, watch)
        except UnrunnableError as error:
            return f"its accuracy could not be measured: {error}"
        if self._before.in_runtime and not after.in_runtime:
            return "the program then no longer runs in ExecuTorch's runtime."
        return after

    def _offer(self, is_cut_short: bool) -> None:
        if (best := self._best) is not None:
            code = best.edit.code
            facts = best.choice.facts(self._problem, code, self._before, best.score, is_cut_short)
            self._search.found(Tried(facts, best.edit, best.lowered))

    def _note_what_is_left(self) -> None:
        choice = self._unconfirmed()
        if choice is not None:
            self._search.note(
                f"{choice.leaving(', '.join)} gave {self._problem.written(choice.score)} in a "
                "trial. That is no Fix, since the search ended before a lowering had confirmed it."
            )
        self._search.note(_NOT_EVERY_SET if choice or len(self._lowered) > 1 else NO_SET)

    def _note_no_fix(self) -> None:
        outcome = (
            "No layers were found whose staying in float makes the model better, "
            "as long as one layer with weights stays quantized."
        )
        if self._has_refused:
            outcome = "No set of layers in float was kept."
        self._search.note(
            f"{outcome} The lowering gives {shown(self._problem, self._before)}, "
            f"{measured(self._before)}, and misses the target of "
            f"{self._problem.written(self._target)}."
        )


def score_of(problem: Problem, lowered: Lowered, watch: Watch) -> Score:
    """Of the user's program, in the runtime if that runs it. Raises UnrunnableError if none can."""
    own = own_part(problem.program, lowered, watch.quantized)
    if problem.metric is None:
        if (score := own.decibels) is None:
            raise UnrunnableError("the trace has no SQNR of an output; a metric= can stand in")
        return score
    try:
        return metric_in_runtime(problem, own.managers)
    except UnrunnableError:
        if not own.graphs:
            raise
    last = GraphSearch(list(own.graphs)[-1], problem, watch.examples, own.managers, lambda: None)
    return Score(last.first_score(), in_runtime=False)
