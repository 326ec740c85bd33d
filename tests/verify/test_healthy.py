"""Healthy lowerings on every backend give no error or warning under `verify=True`."""

import pytest

import graphscope as gs
from tests.cases import faults as fault_cases
from tests.cases import lowerings
from tests.verify.stories import checks, faults, notes

pytestmark = pytest.mark.slow

UNHEALTHY = ("_faulty", "stale_tag_in_branch", "constant_lift_executorch")
HEALTHY = [case for name, case in lowerings.CASES.items() if not name.endswith(UNHEALTHY)]
CONTROLS = [case for name, case in fault_cases.CASES.items() if name.endswith("_control")]


@pytest.fixture(scope="module")
def trace():
    """One recording, so that the runtime starts once."""
    with gs.record(verify=True) as trace:
        for case in (*HEALTHY, *CONTROLS):
            case()
    return trace


def test_nothing_is_reported(trace):
    assert faults(trace) == []
    assert faults(trace, "stale-val") == []


def test_all_of_xnnpack_is_checked(trace):
    steps = [step.index for step in trace.steps if step.name == "XnnpackBackend"]
    inner = {
        c.outcome
        for _, c in checks(trace)
        if trace.steps[c.step].parent and trace.steps[c.step].parent.index in steps
    }
    delegates = [check.outcome for _, check in checks(trace, "runtime") if check.nodes]

    assert inner == {"same"}
    assert len(delegates) == 8 and set(delegates) == {"same", "quantized"}


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ("QuantFusionPass", "whose PyTorch kernel only stands in for the backend's"),
        ("ExecuTorch's runtime", "EthosUBackend does not run in ExecuTorch's Python runtime"),
        ("ExecuTorch's runtime", "kernel 'cortex_m::quantize_per_tensor.out' not found"),
    ],
)
def test_what_cannot_be_checked_says_why(trace, step, reason):
    assert [note for note in notes(trace) if note.startswith(step) and reason in note]
