"""Has `save_test` write a test for each fault that is planted in a real pass, and runs those.

pytest runs them twice, in a process that cannot import graphscope: with the faults, and without.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import torch
from torch import nn
from torch.export import export

import graphscope as gs
from benchmarks import source_faults
from benchmarks.planted_lowerings import _without_kernels, xnnpack_int8
from benchmarks.workloads import Figure, Workloads
from graphscope.analysis.wording import counted
from tests.cases import arm
from tests.cases.compiles import compiling_afresh
from tests.cases.lowerings import _export_quantized, _lower_to_xnnpack, _xnnpack_quantizer

MOST_LINES = 40
MOST_OPS = 3
_PYTEST = "import sys; sys.modules['graphscope'] = None; import pytest; sys.exit(pytest.main())"


class Net(nn.Module):
    """It has something for each of the passes to work on."""

    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(4, 4, 3, padding=1)
        self.norm = nn.BatchNorm2d(4)
        self.other_conv = nn.Conv2d(4, 4, 1)
        self.linear = nn.Linear(384, 8)
        self.shift = nn.Parameter(torch.randn(8))
        self.offset = nn.Parameter(torch.randn(8))
        for tensor in (self.norm.bias, self.norm.running_mean):
            nn.init.normal_(tensor)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        hidden = self.norm(self.conv(x))
        clamped = nn.functional.hardtanh(self.other_conv(hidden), -0.25, 0.75)
        joined = torch.cat([hidden, clamped, x, x.sigmoid(), x * 1.5, x + clamped], 1)
        hidden = self.linear(joined.flatten(1)) + (self.shift - self.offset)
        return hidden.softmax(1) / (hidden.sigmoid() + 1)


class Floats(Net):
    """These ops have no quantized form."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        hidden = super().forward(x)
        square = hidden.t() @ hidden
        square = torch.add(square * self.shift, square.tanh(), alpha=2)
        return square.pow(3) + square.clamp(0.1) + square.clamp(0.2) + (square > 0.5)


class Product(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (x[0, 0].sin() @ x[1, 1] + x[0, 1]).cos()


def _model(model_class: type[nn.Module]) -> tuple[nn.Module, tuple[torch.Tensor]]:
    torch.manual_seed(0)
    return model_class().eval(), (torch.randn(2, 4, 4, 4),)


def _xnnpack() -> None:
    _lower_to_xnnpack(export(*_model(Net)))


def _tosa(model_class: type[nn.Module], profile: str) -> None:
    arm.lower_to_tosa(*_model(model_class), profile)


def _edge() -> None:
    from executorch.exir import to_edge
    from executorch.exir.passes import constant_prop_pass

    constant_prop_pass.constant_prop_pass(to_edge(export(*_model(Floats))).exported_program())


def _quantize() -> None:
    _export_quantized(*_model(Net), _xnnpack_quantizer())


def _inductor(model_class: type[nn.Module]) -> None:
    from torch._inductor import compile_fx

    backend = partial(compile_fx.compile_fx, inner_compile=_without_kernels)
    model, inputs = _model(model_class)
    with compiling_afresh(), torch.no_grad():
        torch.compile(model, backend=backend)(*inputs)


def _fx() -> None:
    from torch.fx.passes.dialect.common.cse_pass import CSEPass

    CSEPass()(export(*_model(Floats)).module(check_guards=False))


@dataclass(frozen=True)
class Case:
    step: str
    lower: Callable[[], object]


CASES = {
    "xnnpack_activation_limit": Case("FuseActivationPass", _xnnpack),
    "xnnpack_activation_lost": Case("FuseActivationPass", _xnnpack),
    "xnnpack_int8_activation": Case("FuseActivationPass", xnnpack_int8),
    "xnnpack_batch_norm": Case("FuseBatchNormPass", _xnnpack),
    "xnnpack_cat": Case("DecomposeConcatenate", _xnnpack),
    "arm_softmax": Case("DecomposeSoftmaxPass", partial(_tosa, Net, "FP")),
    "arm_alpha_raises": Case("DecomposeAddSubAlphaPass", partial(_tosa, Floats, "FP")),
    "arm_ranks": Case("MatchArgRanksPass", partial(_tosa, Floats, "FP")),
    "arm_int8_rescale": Case("InsertRescaleInt32Pass", partial(_tosa, Net, "INT")),
    "arm_int8_table": Case("InsertTableOpsPass", partial(_tosa, Net, "INT")),
    "arm_quantizer_div": Case("DecomposeDivPass", partial(_tosa, Net, "INT")),
    "executorch_mixed_types": Case("RemoveMixedTypeOperators", _edge),
    "executorch_constants": Case("constant_prop_pass", _edge),
    "quantizer_batch_norm": Case("_fuse_conv_bn_", _quantize),
    "quantizer_scalars": Case("XNNPACKQuantizer.transform_for_annotation", _quantize),
    "inductor_noop": Case("remove_noop_ops", partial(_inductor, Floats)),
    "inductor_pattern": Case("pass_pattern_2", partial(_inductor, Product)),
    "fx_common_subexpressions": Case("CSEPass", _fx),
}


@dataclass(frozen=True)
class Written:
    lines: int
    ops: int
    seconds: float


def write_test(name: str, folder: Path) -> Written | str:
    """Or why none was written."""
    case = CASES[name]
    with source_faults.planted(source_faults.EDITS[name]):
        # A wrong graph may make a later step raise.
        with suppress(Exception), gs.record(keep=case.step) as trace:
            case.lower()
        steps = [finding.step for finding in trace.findings if finding.severity != "note"]
        steps = [step for step in steps if step.name == case.step]
        if not steps:
            return "the pass has no finding"
        start = time.perf_counter()
        try:
            test = steps[0].save_test(folder / f"test_{name}.py")
        except gs.GraphscopeError as error:
            return str(error)
    return Written(len(test.text.splitlines()), test.ops, time.perf_counter() - start)


def outcomes(folder: Path, with_faults: bool) -> dict[str, str]:
    """For each test, `passed`, `failure` or `error`."""
    shutil.copy(source_faults.__file__, folder / "conftest.py")
    report = folder / "report.xml"
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    environment[source_faults.PLANT] = "1" if with_faults else ""
    command = [sys.executable, "-c", _PYTEST, "-q", f"--junitxml={report}"]
    subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=False)
    found = {}
    for test in ElementTree.parse(report).iter("testcase"):
        file = test.attrib["classname"] or test.attrib["name"]
        found[file.removeprefix("test_")] = next((part.tag for part in test), "passed")
    return found


def run(workloads: Workloads) -> Iterator[Figure]:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        tests = {name: write_test(name, folder) for name in CASES}
        before, after = outcomes(folder, with_faults=True), outcomes(folder, with_faults=False)
    good = set()
    for name, test in tests.items():
        work = f"test of a fault in {CASES[name].step} ({name.replace('_', ' ')})"
        if isinstance(test, str):
            yield Figure(work, f"none: {test}")
            continue
        turns_green = (before.get(name), after.get(name)) == ("failure", "passed")
        if turns_green and test.lines <= MOST_LINES and test.ops <= MOST_OPS:
            good.add(name)
        verdict = f"{before.get(name)} before the fix, {after.get(name)} after"
        size = f"{test.lines} lines, {counted(test.ops, 'op')}, in {test.seconds:.1f} s"
        yield Figure(work, f"{size}; {verdict}")
    passes = {CASES[name].step for name in good}
    yield Figure(
        f"tests of at most {MOST_LINES} lines and {MOST_OPS} ops, red and then green",
        f"{len(good)} of {len(CASES)}, in {len(passes)} passes",
        "each, in 10 passes",
        len(good) == len(CASES) and len(passes) >= 10,
    )
