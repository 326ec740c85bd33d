"""Finds the blockers behind the first, by exporting with the example's values at hand."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import torch
from torch._subclasses import FakeTensor, FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv, uninteresting_files

from graphscope.capture.frontends.failed_export.blockers import has_no_fake_kernel, node_of_tensor
from graphscope.capture.frontends.failed_export.call import ExportCall
from graphscope.capture.frontends.failed_export.graph_so_far import GraphSoFar
from graphscope.capture.frontends.failed_export.stacks import line_in
from graphscope.capture.frontends.failed_export.values import question_blocker, value_blocker
from graphscope.capture.frontends.failed_export.watch import Watch
from graphscope.execute.isolation import isolated
from graphscope.model import Blocker, Retry, Source
from graphscope.model.blocker import CONTENTS, NO_FAKE_KERNEL
from graphscope.verify.exports.attempt import Attempt, attempt, note_progress


def look_behind(step: int, call: ExportCall) -> Retry:
    """Its `behind` has every blocker that was met, and so the first one too."""
    passed = _Passed(call)
    with (
        patch.object(FakeTensor, "numpy", passed.on_reading("numpy")),
        patch.object(FakeTensor, "__array__", passed.on_reading("__array__")),
    ):
        tried = with_real_values(call, passed.watch, passed.note_question)

    blockers = list(passed.blockers.values())
    for node in tried.graph.nodes:
        if has_no_fake_kernel(node.target):
            blockers.append(Blocker(NO_FAKE_KERNEL, tried.graph.line_of(node)))
    # What comes back from numpy has constant sizes, and would seem to fix the dynamic ones.
    if not passed.has_used_numpy and not passed.is_strict:
        blockers += [blocker for blocker in tried.blockers if blocker.size is not None]
    unseen = ""
    if tried.program is None and not tried.graph.is_complete:
        unseen = f"with the example's values, export then raised {type(tried.errors[-1]).__name__}"
    return Retry(step, tuple(map(_without_nodes, blockers)), unseen)


def with_real_values(
    call: ExportCall, watch: Watch, on_question: Callable[[Any, Any], None]
) -> Attempt:
    """The example answers each question. `on_question` is first given the ShapeEnv and that."""

    def asked(shape_env: Any, expression: Any, _answer: Any) -> None:
        if not shape_env._is_python_assert():  # export turns that into a run-time check.
            on_question(shape_env, expression)

    uninteresting_files().add(__file__)  # torch looks for an `assert` in the first other frame.
    # Only without `strict` does the model's own Python run, and take a real value for an answer.
    lenient = replace(call, options={**call.options, "strict": False})
    with (
        torch._functorch.config.patch(fake_tensor_propagate_real_tensors=True),
        patch.object(FakeTensorMode, "_maybe_infer_fake", _keep_fake),
        patch.object(ShapeEnv, "_log_real_tensor_propagation", asked),
    ):
        return attempt(lenient, watch)


class _Passed:
    """Describes each blocker as it is passed, since export later drops the nodes that led to it.

    With `strict`, Dynamo follows `int` and numpy, so only a branch is sure to stop it too.
    """

    def __init__(self, call: ExportCall) -> None:
        self.watch = Watch()
        self.blockers: dict[Source | None, Blocker] = {}
        self.is_strict = bool(call.options.get("strict"))
        self.has_used_numpy = False
        self._call = call

    def note_question(self, _shape_env: Any, expression: Any) -> None:
        question = self.watch.question(expression)
        if question.is_condition or not self.is_strict:
            self._add(lambda graph: question_blocker(question, graph))

    def on_reading(self, method: str) -> Callable[..., Any]:
        def read_real_tensor(fake: Any, *args: Any, **kwargs: Any) -> Any:
            self.has_used_numpy = True
            if not self.is_strict:
                self._add(lambda graph: self._reading(fake, graph))
            with isolated():
                return getattr(fake.real_tensor.detach(), method)(*args, **kwargs)

        return read_real_tensor

    def _reading(self, fake: Any, graph: GraphSoFar) -> Blocker:
        node = node_of_tensor(fake, self.watch)
        holders = [] if node is None else [node]
        return value_blocker(CONTENTS, graph.line_at(self.watch.now()), holders, graph)

    def _add(self, describe: Callable[[GraphSoFar], Blocker]) -> None:
        source = line_in(self.watch.now().stack)
        if source not in self.blockers:
            note_progress()
            with torch._C.DisableTorchFunction():
                self.blockers[source] = describe(GraphSoFar(self.watch, self._call))


def _keep_fake(_mode: Any, _op: Any, _path: Any, fake: Any, _real: Any) -> tuple[Any, bool]:
    """torch would hold each fake result against the real one, and raise over a harmless offset."""
    return fake, False


def _without_nodes(blocker: Blocker) -> Blocker:
    """They are those of another graph than the step's."""
    return replace(
        blocker,
        needed=replace(blocker.needed, node=None),
        made=tuple(replace(line, node=None) for line in blocker.made),
        size=blocker.size and replace(blocker.size, node=None),
        equal_sizes=tuple(replace(size, node=None) for size in blocker.equal_sizes),
    )
