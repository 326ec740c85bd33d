"""Tiny models and passes whose values are known by heart."""

from contextlib import suppress

import torch
from torch import nn
from torch.export import export
from torch.fx.passes.infra.pass_base import PassBase, PassResult

import graphscope as gs

aten = torch.ops.aten


class Edit(PassBase):
    def __init__(self, edit):
        self.edit = edit

    def call(self, module):
        self.edit(module)
        module.recompile()
        return PassResult(module, True)


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def kept(model, x, edit):
    """The step of one edit of the exported model."""
    model = model if isinstance(model, nn.Module) else Function(model)
    with gs.record(keep="Edit") as trace, suppress(ZeroDivisionError):
        program = export(model, (x,))
        Edit(edit)(program.graph_module)
    return trace.find("Edit")


def named(module, name):
    return next(node for node in module.graph.nodes if node.name == name)


def retarget(name, target):
    def edit(module):
        named(module, name).target = target

    return edit


def drop(name):
    def edit(module):
        node = named(module, name)
        node.replace_all_uses_with(node.args[0])
        module.graph.erase_node(node)

    return edit


def append(name, target, *args):
    """The node's readers get a new node that reads it."""

    def edit(module):
        node = named(module, name)
        with module.graph.inserting_after(node):
            new = module.graph.call_function(target, (node, *args))
        node.replace_all_uses_with(new, lambda user: user is not new)

    return edit


class ConvNorm(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.conv = nn.Conv2d(3, 16, 3)
        self.norm = nn.BatchNorm2d(16)
        nn.init.uniform_(self.norm.running_var, 0.3, 0.6)
        nn.init.uniform_(self.norm.running_mean, -0.2, 0.2)
        self.head = nn.Conv2d(16, 4, 1)
        self.eval()

    def forward(self, x):
        return self.head(self.norm(self.conv(x)).relu())


class FoldBatchNorm(PassBase):
    """With `forgets_eps`, a channel whose variance is near zero comes out far too large."""

    def __init__(self, forgets_eps):
        self.eps = 0.0 if forgets_eps else 1e-5

    def call(self, module):
        conv, norm = module.conv, module.norm
        scale = norm.weight / (norm.running_var + self.eps).sqrt()
        conv.bias = nn.Parameter((conv.bias - norm.running_mean) * scale + norm.bias)
        conv.weight = nn.Parameter(conv.weight * scale.view(-1, 1, 1, 1))
        drop("batch_norm")(module)
        module.graph.eliminate_dead_code()
        module.recompile()
        return PassResult(module, True)


def folded(forgets_eps=True, keep="FoldBatchNorm"):
    """The trace of a model whose channel 5 is nearly dead."""
    model = ConvNorm()
    with torch.no_grad():
        model.norm.running_var[5] = 2e-6
        model.norm.running_mean[5] = model.conv.bias[5] = 0
        model.conv.weight[5] *= 0.005
    with gs.record(verify=True, keep=keep) as trace:
        module = export(model, (torch.randn(1, 3, 24, 24),)).module(check_guards=False)
        FoldBatchNorm(forgets_eps)(module)
    return trace
