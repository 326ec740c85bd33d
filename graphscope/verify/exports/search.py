"""Edits the export until it succeeds, and keeps the edits only if its program agrees with eager."""

import linecache
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import sympy
from torch.export import ExportedProgram

from graphscope.capture.frontends.failed_export.blockers import open_question
from graphscope.capture.frontends.failed_export.call import Dimension, ExportCall
from graphscope.capture.frontends.failed_export.sizes import LEAST_SYMBOLIC, numbers_in
from graphscope.capture.frontends.failed_export.stacks import call_in
from graphscope.capture.frontends.failed_export.variables import in_words
from graphscope.execute.inputs import Inputs
from graphscope.model import Edit, Retry, Source
from graphscope.model.blocker import (
    CHECK,
    EXAMPLE,
    FAKE_KERNEL,
    NO_FAKE_KERNEL,
    RAISED,
    SHAPES,
    SMALL_EXAMPLE,
)
from graphscope.model.notebook import cell_or_file
from graphscope.verify.exports import fake_kernels, shapes
from graphscope.verify.exports.agreement import Model, NoFixError, agreeing
from graphscope.verify.exports.attempt import Attempt, attempt
from graphscope.verify.exports.inserted_checks import InsertedCheck, check_before, inserted
from graphscope.verify.exports.other_inputs import (
    LARGEST_SIZE,
    OtherInput,
    other_sizes,
    other_values,
    resized,
)

_MOST_EDITS = 8
_KINDS = {
    CHECK: "a run-time check",
    SHAPES: "other Dims",
    EXAMPLE: "a larger example",
    FAKE_KERNEL: "a simple fake kernel",
}


@dataclass(frozen=True)
class _Edited:
    """The user's export, with the edits so far."""

    call: ExportCall
    leaves_ranges_open: bool
    """Whether a Dim that is in the way becomes `Dim.DYNAMIC`, or what torch suggests."""
    checks: tuple[InsertedCheck, ...] = ()
    shapes: str = ""
    example: str = ""
    faked_ops: tuple[str, ...] = ()

    @property
    def edits(self) -> tuple[Edit, ...]:
        edits = [Edit(CHECK, check.code, _source_of(check)) for check in self.checks]
        if self.shapes:
            edits.append(Edit(SHAPES, self.shapes))
        if self.example:
            edits.append(Edit(EXAMPLE, self.example))
        edits += [Edit(FAKE_KERNEL, fake_kernels.fake_kernel_code(op)) for op in self.faked_ops]
        return tuple(edits)

    @property
    def words(self) -> str:
        return " and ".join(dict.fromkeys(_KINDS[edit.kind] for edit in self.edits))


class Searched(NamedTuple):
    retry: Retry
    may_hide_more: bool = False
    """Whether the model stopped halfway, at a blocker that real values would get it past."""


def search_fix(step: int, call: ExportCall, batches: Sequence[Inputs]) -> Searched:
    model = Model(call.module)
    try:
        model.eager(_example_of(call))
    except PermissionError:
        return Searched(Retry(step, no_fix="the model reaches outside its process, as to a file"))
    except Exception as error:  # noqa: BLE001
        return Searched(Retry(step, eager_error=type(error).__name__))
    first = attempt(call)
    if first.program is not None:
        return Searched(Retry(step, no_fix="the same export succeeded when it was tried again"))
    may_hide_more = first.blockers[0].kind != RAISED and not first.graph.is_complete
    return Searched(_best_fix(step, call, model, first, batches), may_hide_more)


def _best_fix(
    step: int, call: ExportCall, model: Model, first: Attempt, batches: Sequence[Inputs]
) -> Retry:
    reasons = []
    for leaves_ranges_open in (False, True):
        search = _Search(model, _Edited(call, leaves_ranges_open), batches)
        try:
            agreed = search.run(first)
        except NoFixError as error:
            reasons.append(str(error))
            if not search.met_size or search.edited.faked_ops:
                break
        else:
            return Retry(step, fix=search.edited.edits, agreed=agreed)
    return Retry(step, no_fix=reasons[0])


class _Search:
    def __init__(self, model: Model, start: _Edited, batches: Sequence[Inputs]) -> None:
        self.edited = start
        self.met_size = False
        self._model = model
        self._original = start.call
        self._batches = batches
        self._numbers: set[int] = set()
        """Those in the guards, at which the model may do something else."""

    def run(self, tried: Attempt) -> int:
        """Gives the number of inputs on which the edited export agrees with eager."""
        for _ in range(_MOST_EDITS):
            edited = self._with_next_edit(tried)
            if edited is None or edited.edits == self.edited.edits:
                break
            self.edited = edited
            with inserted(edited.checks):
                tried = attempt(edited.call)
            self._note_numbers(tried)
            if tried.program is not None:
                return self._agreeing(tried.program)
        if self.edited.edits:
            raise NoFixError(f"with {self.edited.words} the export still fails")
        raise NoFixError("")

    def _note_numbers(self, tried: Attempt) -> None:
        for guard in tried.watch.guards:
            self._numbers |= numbers_in(guard.condition)

    def _with_next_edit(self, tried: Attempt) -> _Edited | None:
        self._note_numbers(tried)
        if any(blocker.kind == SMALL_EXAMPLE for blocker in tried.blockers):
            return self._with_larger_example()
        if names := {blocker.size.name for blocker in tried.blockers if blocker.size}:
            self.met_size = True
            return self._with_other_shapes(tried, names)
        if tried.blockers[0].kind == NO_FAKE_KERNEL:
            return self._with_fake_kernel(tried)
        return self._with_check(tried)

    def _with_fake_kernel(self, tried: Attempt) -> _Edited:
        """It cannot be taken back, so no other search may follow in this child."""
        target: Any = tried.watch.last_node and tried.watch.last_node.target
        op = getattr(target, "default", target).name()
        fake_kernels.register(op)
        return replace(self.edited, faked_ops=(*self.edited.faked_ops, op))

    def _with_larger_example(self) -> _Edited | None:
        call = self.edited.call
        small = [one for one in call.dimensions() if one.example < LEAST_SYMBOLIC]
        if any(one.example == 0 for one in small):
            return None
        larger = resized(call, dict.fromkeys(small, LEAST_SYMBOLIC))
        call = replace(call, args=larger.args, kwargs=dict(larger.kwargs))
        return replace(self.edited, call=call, example=larger.words)

    def _with_other_shapes(self, tried: Attempt, names: set[str]) -> _Edited | None:
        call = self.edited.call
        code = shapes.as_torch_suggests(call.declared_shapes, tried.errors[0])
        if self.edited.leaves_ranges_open:
            code = shapes.with_ranges_left_open(call.declared_shapes, names)
        if code is None:
            return None
        changed = replace(call, dynamic_shapes=shapes.shapes_from(code))
        if len(changed.dimensions()) < len(call.dimensions()):
            raise NoFixError("what torch suggests would make the size static")
        leasts = {}
        for old, new in zip(call.dimensions(), changed.dimensions(), strict=False):
            leasts[new.root] = new.root_at(old.size_at(old.least_root) + new.scale - 1)
        code = shapes.no_lower_than(changed.dynamic_shapes, leasts)
        changed = replace(call, dynamic_shapes=shapes.shapes_from(code))
        return replace(self.edited, call=changed, shapes=code)

    def _with_check(self, tried: Attempt) -> _Edited | None:
        """Of the condition and its opposite, the one that holds for the example."""
        question = open_question(tried.errors, tried.watch)
        if question is None or not question.is_condition or not question.words:
            return None
        place = call_in(question.moment.stack)
        for condition in (question.expression, sympy.Not(question.expression)):
            words = in_words(condition, question.names)
            check = place and check_before(place.file, place.line, words)
            if check and check not in self.edited.checks and self._holds(check):
                return replace(self.edited, checks=(*self.edited.checks, check))
        return None

    def _holds(self, check: InsertedCheck) -> bool:
        try:
            with inserted((*self.edited.checks, check)):
                self._model.eager(_example_of(self.edited.call))
        except Exception:  # noqa: BLE001
            return False
        return True

    def _agreeing(self, program: ExportedProgram) -> int:
        declared = self._original.dimensions()
        try:
            self._require_ends_in_reach(declared)
            self._require_true_fake_kernels(declared)
            return agreeing(self._model, program, self._inputs(declared), declared)
        except NoFixError as error:
            raise NoFixError(f"with {self.edited.words} the model exports, but {error}") from None

    def _require_true_fake_kernels(self, declared: Sequence[Dimension]) -> None:
        if not self.edited.faked_ops:
            return
        for given in self._inputs(declared):
            results = fake_kernels.RealResults(self.edited.faked_ops)
            with results, suppress(Exception):  # The model need not take every input.
                self._model.eager(given)
            if not results.are_like_first_argument:
                raise NoFixError("the op's real result is not like its first argument")

    def _require_ends_in_reach(self, declared: Sequence[Dimension]) -> None:
        for dimension in declared:
            for number in self._numbers:
                if LARGEST_SIZE <= number < 2**31 and dimension.allows(
                    dimension.root_at(number + 1)
                ):
                    raise NoFixError(f"a size of {number + 1:,} is too large to try")

    def _inputs(self, declared: Sequence[Dimension]) -> Iterator[OtherInput]:
        yield _example_of(self._original)
        for number, batch in enumerate(self._batches, 1):
            given = OtherInput(f"your input {number}", batch.args, batch.kwargs)
            if _is_within(given, self._original):
                yield given
        yield from other_values(self._original)
        yield from other_sizes(self._original, declared, self._numbers)


def _example_of(call: ExportCall) -> OtherInput:
    return OtherInput("the example", call.args, call.kwargs)


def _is_within(given: OtherInput, call: ExportCall) -> bool:
    """Whether it has the sizes that the user declared. It may be meant for another model."""
    try:
        others = replace(call, args=given.args, kwargs=dict(given.kwargs)).inputs()
    except TypeError:
        return False
    shapes_by_name = {one.name: list(getattr(one.value, "shape", ())) for one in others}
    expected = {one.name: list(getattr(one.value, "shape", ())) for one in call.inputs()}
    for dimension in call.dimensions():
        name = dimension.input.name
        shape = shapes_by_name.get(name, [])
        if len(shape) == len(expected[name]) and dimension.allows(
            dimension.root_at(shape[dimension.index])
        ):
            expected[name][dimension.index] = shape[dimension.index]
    return shapes_by_name == expected


def _source_of(check: InsertedCheck) -> Source:
    code = linecache.getline(check.file, check.line).strip()
    return Source(cell_or_file(check.file), check.line, code)
