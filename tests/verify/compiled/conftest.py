import pytest
import torch

from tests.cases.compiles import compiling_afresh


@pytest.fixture(autouse=True)
def afresh():
    """Nothing is compiled or cached yet."""
    torch.manual_seed(0)
    with compiling_afresh():
        yield
    torch.compiler.reset()
