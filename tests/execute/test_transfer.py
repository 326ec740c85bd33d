"""A child's answer reaches its parent as it was."""

import pytest
import torch

from graphscope.execute.copies import identical
from graphscope.execute.errors import UnrunnableError
from graphscope.execute.inputs import Inputs
from graphscope.execute.jobs.launch import run_job


def tensors():
    base = torch.arange(24.0).view(1, 2, 3, 4)
    return [
        base.contiguous(memory_format=torch.channels_last),
        base.transpose(1, 3),
        base[0, 0, 0, 1],
        torch.ones(1).expand(5),
        torch.empty(0, 3),
        base.bfloat16(),
        base > 3,
        torch.tensor([1 + 2j]).conj(),
        base.to_sparse(),
        torch.quantize_per_tensor(base, 0.5, 0, torch.qint8),
    ]


def test_tensors_keep_their_values_and_strides():
    for sent, received in zip(tensors(), run_job(tensors), strict=True):
        assert identical(sent, received)
        assert sent.is_sparse or sent.stride() == received.stride()


def test_views_still_share_their_memory():
    def views():
        base = torch.zeros(4, 4)
        return base, base.t()

    base, transposed = run_job(views)
    base[0, 1] = 7
    assert transposed[1, 0] == 7


def test_an_input_is_not_copied():
    inputs = Inputs((torch.ones(2),), {})

    assert run_job(lambda: inputs.args[0], inputs=[inputs]) is inputs.args[0]


def test_an_answer_that_does_not_pickle_is_no_result():
    with pytest.raises(UnrunnableError, match="its results cannot be kept"):
        run_job(lambda: (number for number in range(2)))


def test_a_fault_of_graphscopes_own_is_raised_in_the_parent():
    with pytest.raises(KeyError, match="odd"):
        run_job(lambda: {}["odd"])
