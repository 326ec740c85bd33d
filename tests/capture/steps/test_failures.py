"""A failed step's traceback reads as it would without recording."""

import traceback

import pytest
from torch import fx
from torch.fx.passes.infra.pass_base import PassBase
from torch.fx.passes.infra.pass_manager import PassManager

import graphscope as gs
from tests.explorer.asking import ask, sections


class Refuses(fx.Transformer):
    def call_method(self, target, args, kwargs):
        raise ValueError("no methods")


class Retrace(PassBase):
    def call(self, module):
        try:
            return Refuses(module).transform()
        except ValueError as error:
            raise RuntimeError("it could not be retraced") from error


def test_no_frame_of_a_hook_is_in_a_traceback_or_in_that_of_a_cause():
    module = fx.symbolic_trace(lambda x: x.relu())
    with pytest.raises(Exception, match="Retrace") as raised, gs.record() as trace:
        PassManager([Retrace()])(module)
    printed = traceback.format_exception(raised.value)
    failures = [step.error for step in trace.steps]
    while failures:
        failure = failures.pop()
        printed.append(failure.traceback)
        if failure.cause:
            failures.append(failure.cause)
    assert "in call_method" in "".join(printed)
    assert "graphscope hook" not in "".join(printed)
    _label, calls = sections(ask(trace, "picture", step=0, view={})["about"])["Error"][-1]
    line = Refuses.call_method.__code__.co_firstlineno + 1
    assert calls.startswith(
        f'call_method, test_failures.py:{line}\n  raise ValueError("no methods")'
    )
