"""Measures a real lowering: its outputs in ExecuTorch's runtime, and the user's metric of them."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from torch import nn

from graphscope.analysis.facts.fixes import Score
from graphscope.execute.errors import UnrunnableError
from graphscope.execute.inputs import Inputs, described
from graphscope.execute.runtime.runnable import runtime_files
from graphscope.execute.runtime.serving import ServedProgram
from graphscope.experiments.improve.lowering import same_random_numbers
from graphscope.experiments.improve.problem import Problem, metric_value
from graphscope.experiments.improve.signature import Signature
from graphscope.model import GraphscopeError


@contextmanager
def in_runtime(manager: Any) -> Iterator[ServedProgram]:
    with closing(ServedProgram(*runtime_files(manager))) as served:
        yield served


def metric_in_runtime(problem: Problem, managers: Sequence[Any]) -> Score:
    """The user's metric of the last program. Raises UnrunnableError if that cannot run here."""
    assert problem.metric is not None
    if not managers:
        raise UnrunnableError("the lowering does not call to_executorch")
    manager = managers[-1]
    with in_runtime(manager) as served, same_random_numbers():
        try:
            value = metric_value(problem.metric, _RuntimeModule(problem, manager, served))
        except GraphscopeError as error:
            # The metric has worked on the model in float, so it is this program that fails it.
            raise UnrunnableError(str(error.__cause__ or error)) from None
    return Score(value, in_runtime=True)


class _RuntimeModule(nn.Module):
    """Takes the model's arguments and gives its results. A call goes to the method that it fits."""

    def __init__(self, problem: Problem, manager: Any, served: ServedProgram) -> None:
        super().__init__()
        self._served = served
        forward_first = sorted(manager.methods, key=lambda name: (name != "forward", name))
        self._signatures = {
            name: Signature(manager.exported_program(name), problem.positional_names)
            for name in forward_first
        }

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        call = Inputs(args, kwargs)
        for name, signature in self._signatures.items():
            if (inputs := signature.flat(call)) is not None:
                return signature.result(self._served.run(name, inputs))
        raise UnrunnableError(f"no method of the finished program takes ({described(call)})")
