"""graphscope's table of kernel libraries, held against the ExecuTorch that is installed."""

import json
import subprocess
import sys
from importlib import metadata
from importlib.resources import files

import pytest
import yaml

from graphscope.formats.pte.installed import Installed, installed
from graphscope.plugins.libraries import libraries_with

WHEEL = metadata.distribution("executorch")
REGISTRY = """
import json
from executorch.runtime import Runtime

def names():
    return Runtime.get().operator_registry.operator_names

plain = names()
import executorch.kernels.quantized
quantized = names() - plain
import executorch.extension.llm.custom_ops.custom_ops
print(json.dumps([list(plain), list(quantized), list(names() - plain - quantized)]))
"""


def in_table(*libraries):
    table = json.loads(files("graphscope.plugins").joinpath("libraries.json").read_text())
    every = {op for releases in table.values() for ops in releases.values() for op in ops}
    return {op for op in every if set(libraries_with(op, WHEEL.version)) & set(libraries)}


def in_lists(pattern):
    names = set()
    for path in WHEEL.locate_file("executorch").glob(pattern):
        for entry in yaml.safe_load(path.read_text()):
            name = entry.get("op") or entry["func"].partition("(")[0]
            names.add(name if "::" in name else f"aten::{name}")
    return names


@pytest.mark.parametrize(
    ("library", "pattern"),
    [
        ("portable_ops_lib", "kernels/portable/functions.yaml"),
        ("quantized_ops_lib", "kernels/quantized/quantized.yaml"),
        ("cortex_m_ops_lib", "backends/cortex_m/ops/operators.yaml"),
        ("cadence_ops_lib", "backends/cadence/aot/functions*.yaml"),
    ],
)
def test_the_table_has_what_the_wheel_lists(library, pattern):
    listed = in_lists(pattern)
    if library != "portable_ops_lib":
        listed -= in_table("portable_ops_lib")
    assert in_table(library) == listed
    assert {installed().library_of(op) for op in listed} == {library}


@pytest.mark.slow
def test_the_table_has_what_a_fresh_runtime_registers():
    done = subprocess.run([sys.executable, "-c", REGISTRY], capture_output=True, check=True)
    plain, quantized, llm = map(set, json.loads(done.stdout.splitlines()[-1]))
    assert in_table("portable_ops_lib", "optimized_native_cpu_ops_lib", "executorch") == plain
    assert in_table("quantized_ops_lib") == quantized
    assert in_table("custom_ops") == llm


@pytest.mark.parametrize(
    ("version", "fft", "bucketize"),
    [
        ("1.4.1", "optimized_native_cpu_ops_lib", []),
        ("1.6.0a0+cpu", "portable_ops_lib", ["portable_ops_lib"]),
        ("1.10.0", "portable_ops_lib", ["portable_ops_lib"]),
        ("", "optimized_native_cpu_ops_lib", ["portable_ops_lib"]),
    ],
)
def test_a_library_has_an_op_from_some_release_on(version, fft, bucketize):
    assert libraries_with("aten::_fft_r2c.out", version)[0] == fft
    assert libraries_with("aten::bucketize.Tensor_out", version) == bucketize


def test_a_release_that_the_table_has_not_met_is_judged_by_its_own_list(tmp_path):
    (tmp_path / "executorch-9.0.dist-info").mkdir()
    (tmp_path / "executorch-9.0.dist-info/METADATA").write_text("Name: executorch\nVersion: 9.0\n")
    (tmp_path / "executorch/kernels/portable").mkdir(parents=True)
    (tmp_path / "executorch/kernels/portable/functions.yaml").write_text("- op: sort.values\n")
    later = Installed(metadata.Distribution.at(tmp_path / "executorch-9.0.dist-info"))
    assert later.library_of("aten::sort.values") == "portable_ops_lib"
    assert later.library_of("aten::add.out") is None
    assert later.library_of("quantized_decomposed::add.out") == "quantized_ops_lib"
