"""One small model, lowered as it is and with each kind of change that a pull request may bring."""

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import (
    XNNPACKQuantizer,
    get_symmetric_quantization_config,
)
from executorch.exir import ExecutorchBackendConfig, to_edge, to_edge_transform_and_lower
from executorch.exir.dialects._ops import ops
from executorch.exir.pass_base import ExportPass
from torch import nn
from torch.export import export
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

import graphscope as gs
from tests.verify.stories import Total

X = (torch.linspace(-1, 1, 512).view(16, 32),)
INT4 = get_symmetric_quantization_config(weight_qmin=-7, weight_qmax=7)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.up, self.act, self.down = nn.Linear(32, 64), nn.Sigmoid(), nn.Linear(64, 32)

    def forward(self, x):
        return self.down(self.act(self.up(x)))


class Other(nn.Module):
    def forward(self, x):
        return x.erf()


class Detour(ExportPass):
    """Puts two ops that XNNPACK does not take, and that cancel out, before each sigmoid."""

    def call_operator(self, op, args, kwargs, meta):
        if op == ops.edge.aten.sigmoid.default:
            for detour in (ops.edge.aten.atan.default, ops.edge.aten.tan.default):
                args = (super().call_operator(detour, args, kwargs, meta),)
        return super().call_operator(op, args, kwargs, meta)


def exported(model=Net):
    return export(model().eval(), X)


def lowered(programs, passes=None, **options):
    partitioner = [XnnpackPartitioner(**options)]
    return to_edge_transform_and_lower(programs, passes, partitioner).to_executorch()


def quantizer():
    return XNNPACKQuantizer().set_global(get_symmetric_quantization_config())


def quantized(quantizer, model=Net, batch=X):
    prepared = prepare_pt2e(exported(model).module(), quantizer)
    prepared(*batch)
    return export(convert_pt2e(prepared), X)


def with_outlier():
    model = Net()
    with torch.no_grad():
        model.up.weight[0] *= 500
    return model


def wider():
    model = Net()
    model.up, model.down = nn.Linear(32, 128), nn.Linear(128, 32)
    return model


def unsqueezing():
    """XNNPACK knows the op, and refuses it on this dimension."""
    model = Net()
    model.up.register_forward_hook(lambda layer, inputs, result: result.unsqueeze(0))
    return model


def is_not_down(node):
    return "down" not in str(node.meta["nn_module_stack"])


def with_others():
    exported(nn.Tanh)
    to_edge(exported(Other)).to_executorch()
    return to_edge(exported()).to_executorch()


def with_ptd():
    return to_edge(exported()).to_executorch(ExecutorchBackendConfig(external_constants=True))


def two_methods(passes):
    return lowered({"encode": exported(), "decode": exported()}, {"encode": [], "decode": passes})


VERIFIED = {
    "float": lambda: lowered(exported()),
    "int8": lambda: lowered(quantized(quantizer())),
    "int4_down": lambda: quantized(quantizer().set_module_name("down", INT4)),
    "faint": lambda: lowered(quantized(quantizer(), batch=(X[0] * 0.3,))),
    "outlier": lambda: quantized(quantizer(), with_outlier),
}
LOWERINGS = VERIFIED | {
    "detour": lambda: lowered(exported(), [Detour()]),
    "wider_detour": lambda: lowered(exported(wider), [Detour()]),
    "unsqueeze": lambda: lowered(exported(unsqueezing)),
    "unsqueeze_detour": lambda: lowered(exported(unsqueezing), [Detour()]),
    "per_op": lambda: lowered(exported(), per_op_mode=True),
    "float_down": lambda: lowered(quantized(quantizer().set_filter_function(is_not_down))),
    "encode": lambda: lowered({"encode": exported()}),
    "methods": lambda: two_methods([]),
    "methods_detour": lambda: two_methods([Detour()]),
    "portable": lambda: to_edge(exported()).to_executorch(),
    "cached": lambda: to_edge(export(Total(), (torch.ones(4),))).to_executorch(),
    "others": with_others,
    "split": with_ptd,
    "edge": lambda: to_edge(exported()),
}


def record(name, folder):
    """Writes `name.gscope`, and `name.pte` with its `.ptd` if the lowering gets that far."""
    with gs.record(save=folder / f"{name}.gscope", verify=name in VERIFIED):
        manager = LOWERINGS[name]()
    if hasattr(manager, "buffer"):
        (folder / f"{name}.pte").write_bytes(manager.buffer)
        manager.write_tensor_data_to_file(str(folder))
