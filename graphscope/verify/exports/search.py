"""Edits the export until it succeeds, and keeps the edits only if its program agrees with eager."""

import linecache
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from torch.export import ExportedProgram

from graphscope.capture.frontends.failed_export.blockers import open_question
from graphscope.capture.frontends.failed_export.call import Dimension, ExportCall
from graphscope.capture.frontends.failed_export.sizes import (
    LEAST_SYMBOLIC,
    numbers_in,
    range_around_example,
)
from graphscope.execute.inputs import Inputs
from graphscope.model import Blocker, DynamicSize, Edit, Retry, Source
from graphscope.model.blocker import (
    CHECK,
    EQUAL_SIZES,
    EXAMPLE,
    FAKE_KERNEL,
    NO_FAKE_KERNEL,
    OUTSIDE_RANGE,
    RAISED,
    SHAPES,
    SMALL_EXAMPLE,
)
from graphscope.model.notebook import cell_or_file
from graphscope.verify.exports import fake_kernels, same_dim, shapes
from graphscope.verify.exports.agreement import Model, NoFixError, agreeing
from graphscope.verify.exports.attempt import Attempt, attempt
from graphscope.verify.exports.inserted_checks import InsertedCheck, inserted
from graphscope.verify.exports.other_inputs import (
    LARGEST_SIZE,
    OtherInput,
    example_of,
    other_sizes,
    other_values,
    resized,
)
from graphscope.verify.exports.sound_checks import sound_check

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
    declared: ExportCall
    """What the user asked for, and what the program is therefore tried on."""
    checks: tuple[InsertedCheck, ...] = ()
    shapes: str = ""
    has_same_dims: bool = False
    example: str = ""
    faked_ops: tuple[str, ...] = ()

    @property
    def edits(self) -> tuple[Edit, ...]:
        edits = [Edit(CHECK, check.code, _source_of(check), check.ground) for check in self.checks]
        if self.shapes:
            ground = EQUAL_SIZES if self.has_same_dims else ""
            edits.append(Edit(SHAPES, self.shapes, ground=ground))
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
        model.eager(example_of(call))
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
    for follows_torch in (True, False):
        search = _Search(model, call, batches, follows_torch)
        try:
            agreed = search.run(first)
        except NoFixError as error:
            reasons.append(str(error))
            if not search.met_size or search.edited.faked_ops:
                break
        else:
            return Retry(step, fix=search.edited.edits, agreed=agreed)
    return Retry(step, no_fix=next((reason for reason in reasons if reason), ""))


class _Search:
    def __init__(
        self, model: Model, call: ExportCall, batches: Sequence[Inputs], follows_torch: bool
    ) -> None:
        """`follows_torch`: a Dim becomes what torch suggests, and not what the guards allow."""
        self.edited = _Edited(call, call)
        self.met_size = False
        self._model = model
        self._batches = batches
        self._follows_torch = follows_torch
        self._numbers: set[int] = set()
        """Those in the guards, at which the model may do something else."""
        self._narrowed: set[str] = set()
        self._unequal: list[OtherInput] = []
        """Inputs that one Dim rules out, and for which the model may have a branch."""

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
        sizes = [(blocker, blocker.size) for blocker in tried.blockers if blocker.size]
        if tried.blockers[0].kind == OUTSIDE_RANGE:
            return self._with_wider_ranges()
        for blocker, size in sizes:
            if blocker.equal_sizes and (edited := self._with_same_dim(tried, blocker, size)):
                return edited
        if sizes:
            self.met_size = True
            if self._follows_torch:
                return self._with_suggested_shapes(tried)
            return self._with_narrower_ranges(tried, {size.name for _blocker, size in sizes})
        if self._narrowed and tried.graph.is_complete:
            # Each guard holds in the whole range by now, but torch cannot prove that.
            code = shapes.with_ranges_left_open(self.edited.call.declared_shapes, self._narrowed)
            return self._with_shapes(code)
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

    def _with_shapes(self, code: str) -> _Edited:
        call = replace(self.edited.call, dynamic_shapes=shapes.shapes_from(code))
        return replace(self.edited, call=call, shapes=code)

    def _with_same_dim(self, tried: Attempt, blocker: Blocker, size: DynamicSize) -> _Edited | None:
        call, declared = self.edited.call, self.edited.declared
        with inserted(self.edited.checks):
            others = same_dim.sizes_to_join(call, blocker, size)
        if not others:
            return None
        if same_dim.is_branch(blocker, tried):
            self._unequal += other_sizes(declared, declared.dimensions(), self._numbers)
        edited = self._with_shapes(shapes.with_same_dim(call, size, others))
        return replace(edited, declared=same_dim.joined(declared, size, others), has_same_dims=True)

    def _with_wider_ranges(self) -> _Edited:
        call = self.edited.call
        ranges = {}
        for one in call.dimensions():
            example = one.root_at(one.example)
            most = None if one.most_root is None else max(one.most_root, example)
            ranges[one.root] = min(one.least_root, example), most
        edited = self._with_shapes(shapes.with_ranges(call.declared_shapes, ranges))
        return replace(edited, declared=edited.call)

    def _with_narrower_ranges(self, tried: Attempt, names: set[str]) -> _Edited | None:
        dimensions = self.edited.call.dimensions()
        ranges = {}
        for one in dimensions:
            if one.name in names:
                least, most = range_around_example(one, tried.watch.guards, dimensions, tried.graph)
                if least == most or one.hint is not None:
                    return None
                ranges[one.root] = least, most
                found = {least, most} - {one.least_root, one.most_root}
                self._numbers |= {one.size_at(end) for end in found if end is not None}
                if found:
                    self._narrowed.add(one.name)
        if not self._narrowed:
            return None
        return self._with_shapes(shapes.with_ranges(self.edited.call.declared_shapes, ranges))

    def _with_suggested_shapes(self, tried: Attempt) -> _Edited | None:
        call = self.edited.call
        code = shapes.as_torch_suggests(call.declared_shapes, tried.errors[0])
        if code is None:
            return None
        changed = replace(call, dynamic_shapes=shapes.shapes_from(code))
        if len(changed.dimensions()) < len(call.dimensions()):
            raise NoFixError("what torch suggests would make the size static")
        leasts = {}
        for old, new in zip(call.dimensions(), changed.dimensions(), strict=False):
            leasts[new.root] = new.root_at(old.size_at(old.least_root) + new.scale - 1)
        return self._with_shapes(shapes.no_lower_than(changed.dynamic_shapes, leasts))

    def _with_check(self, tried: Attempt) -> _Edited | None:
        question = open_question(tried.errors, tried.watch)
        check = question and sound_check(
            question, self.edited.call, self._model, self.edited.checks
        )
        return replace(self.edited, checks=(*self.edited.checks, check)) if check else None

    def _agreeing(self, program: ExportedProgram) -> int:
        declared = self.edited.declared.dimensions()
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
        call = self.edited.declared
        yield example_of(call)
        for number, batch in enumerate(self._batches, 1):
            given = OtherInput(f"your input {number}", batch.args, batch.kwargs)
            if _is_within(given, call):
                yield given
        yield from other_values(call)
        yield from other_sizes(call, declared, self._numbers)
        yield from self._unequal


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
