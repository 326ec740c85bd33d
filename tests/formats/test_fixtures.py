"""Files that earlier releases and other versions of torch wrote open, without torch."""

import json
import subprocess
import sys

import pytest

from tests.formats.samples import FIXTURES

PAIRS = ["torch-2.13.0-executorch-1.4.1", "torch-2.15.0-executorch-1.6.0"]

WITHOUT_TORCH = """
import json, sys
sys.modules.update(torch=None, executorch=None, sympy=None, numpy=None)
import graphscope as gs

def targets(graph):
    return [node.target for node in graph.nodes if node.op == "call_function"]
"""


def answer(code, folder):
    program = f"{WITHOUT_TORCH}\n{code}\nprint(json.dumps(answer))"
    done = subprocess.run([sys.executable, "-c", program], cwd=folder, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


@pytest.mark.parametrize("pair", PAIRS)
def test_the_files_of_each_supported_pair_open(pair):
    code = """
block, edge, record = map(gs.load, ["block.pt2", "edge.pt2", "split.etrecord"])
answer = {
    "block": [block.steps[0].after["linear"].type, [row.name for row in block.constants]],
    "edge": sorted(map(targets, edge.steps[0].after.subgraphs.values())),
    "steps": [step.name for step in record.steps],
    "delegates": [[row.key, row.backend] for row in record.delegates],
    "inside": [targets(graph) for graph in record.steps[-1].after.subgraphs.values()],
}
"""
    assert answer(code, FIXTURES / pair) == {
        "block": ["f32[s77,6]", ["layers.0.weight", "layers.0.bias", "calls", "offset"]],
        "edge": [["aten.cos.default"], ["aten.sin.default", "aten.sin.default"]],
        "steps": ["exported_program", "edge_dialect_exported_program", "delegates (inferred)"],
        "delegates": [
            ["forward/lowered_module_0", "XnnpackBackend"],
            ["forward/lowered_module_1", "XnnpackBackend"],
        ],
        "inside": [["aten.linear.default", "aten.relu.default"], ["aten.linear.default"]],
    }
