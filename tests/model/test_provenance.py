"""A node's source is a line of the user's model."""

import traceback

import pytest
from torch import fx
from torch.fx.passes.infra.pass_base import PassBase, PassResult

import graphscope as gs
from graphscope.model.provenance import name_in_model

MODEL_FRAME = '  File "net.py", line 7, in forward\n    return x.relu()\n'


class NoteTheCaller(PassBase):
    """Adds its caller's frame to a stack trace, as Arm's passes do."""

    def __call__(self, module):
        caller = traceback.format_stack()[-2]
        module.graph.output_node().meta["stack_trace"] = MODEL_FRAME + caller
        return self.call(module)

    def call(self, module):
        return PassResult(module, True)


def test_a_hooks_frame_is_not_taken_for_the_models_line():
    module = fx.symbolic_trace(lambda x: x.relu())
    with gs.record() as trace:
        NoteTheCaller()(module)
    output = trace.find("NoteTheCaller").after["output"]
    assert "graphscope hook" in output.meta["stack_trace"]
    assert output.source == "net.py:7"


@pytest.mark.parametrize(
    ("expression", "name"),
    [
        ("L['self']._modules['layers']._modules['0']._parameters['weight']", "layers.0.weight"),
        ("L['self'].__dict__['_modules']['base_model'].lm_head", "base_model.lm_head"),
        ("G['__import_zoo_dot_llama'].rotary", "rotary"),
    ],
)
def test_dynamos_expression_becomes_the_name_in_the_model(expression, name):
    assert name_in_model(expression) == name
