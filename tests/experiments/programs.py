"""Small programs and lowerings for the tests of `gs.shrink`, and ways to run its scripts."""

import runpy
import subprocess
import sys

import torch
from torch import nn
from torch.export import export

aten = torch.ops.aten


class Calls(nn.Module):
    """A module with these members, whose `forward` is `function(self, x)`."""

    def __init__(self, function, **members):
        super().__init__()
        self.function = function
        for name, member in members.items():
            setattr(self, name, member)

    def forward(self, x):
        return self.function(self, x)


def four_layers():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4), nn.ReLU())


def four_layer_program():
    return export(four_layers(), (torch.randn(2, 4),))


def relu_program():
    return export(nn.ReLU(), (torch.ones(2),))


def ops_of(program):
    return [str(node.target) for node in program.graph.nodes if node.op == "call_function"]


def refuse(program, word):
    if any(word in op for op in ops_of(program)):
        raise ValueError(f"no {word}, please")


def retarget(graph, old, new):
    for node in graph.find_nodes(op="call_function", target=old):
        node.target = new


def run_in_new_process(path):
    return subprocess.run([sys.executable, path], capture_output=True, text=True, cwd=path.parent)


def ending_of(path):
    """Runs a script in this process. Gives its exception, or the code with which it exits."""
    search_path = list(sys.path)
    try:
        runpy.run_path(str(path))
    except SystemExit as end:
        return end.code
    except Exception as error:  # noqa: BLE001
        return f"{type(error).__name__}: {error}"
    finally:
        sys.path[:] = search_path
    return 0
