from contextlib import closing

import pytest
import torch
from executorch.exir import to_edge
from torch.export import export

from graphscope.execute.errors import UnrunnableError
from graphscope.execute.runtime.serving import ServedProgram

pytestmark = pytest.mark.slow


class Total(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(1))

    def forward(self, x):
        return self.total.add_(x) * 1


def test_a_program_keeps_its_state_outlives_a_bad_call_and_reports_its_end():
    pte = to_edge(export(Total(), (torch.ones(1),))).to_executorch().buffer

    with closing(ServedProgram(pte, None)) as served:
        (first,) = served.run("forward", [torch.tensor([2.0])])
        with pytest.raises(UnrunnableError, match="cannot run it"):
            served.run("decode", [])
        (second,) = served.run("forward", [torch.tensor([3.0])])
        served._worker.kill()
        with pytest.raises(UnrunnableError, match="was killed by SIGKILL"):
            served.run("forward", [torch.ones(1)])

    assert (second - first).item() == pytest.approx(3.0)
