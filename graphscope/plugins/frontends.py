"""The tools of torch, torchao and ExecuTorch that graphscope records."""

from graphscope.plugins.frontend import Frontend, Package

_TORCH = Package("torch", oldest_tested=(2, 13))
_TORCHAO = Package("torchao", oldest_tested=(0, 18))
_EXECUTORCH = Package("executorch", oldest_tested=(1, 4, 1))
_HOOKS = "graphscope.capture.frontends"

BUILT_IN_FRONTENDS = (
    Frontend("FX", _TORCH, f"{_HOOKS}.fx"),
    Frontend("FX partitioners", _TORCH, f"{_HOOKS}.partitioners"),
    Frontend("export", _TORCH, f"{_HOOKS}.export"),
    Frontend("PT2E", _TORCHAO, f"{_HOOKS}.pt2e"),
    Frontend("ExecuTorch", _EXECUTORCH, f"{_HOOKS}.executorch"),
    Frontend("Dynamo", _TORCH, f"{_HOOKS}.dynamo"),
    Frontend("AOTAutograd", _TORCH, f"{_HOOKS}.aot_autograd"),
    Frontend("Inductor", _TORCH, f"{_HOOKS}.inductor"),
)
