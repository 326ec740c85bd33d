"""Real pretrained models from the Hugging Face hub, each with inputs and an XNNPACK lowering."""

from typing import Any

import torch
from torch import nn

TITLES = {"resnet": "ResNet-50", "minilm": "MiniLM-L6", "smollm": "SmolLM2-135M"}
_TEXT = (
    "A compiler turns a model into a program for a phone in many small steps. Each step rewrites "
    "the graph, and any one of them may make the program larger, slower or simply wrong."
)
_TOKENS = 32


class FirstOutput(nn.Module):
    """Takes one tensor and gives one, where a transformers model gives a record."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: torch.Tensor) -> Any:
        return self.model(x)[0]


def pretrained(name: str) -> tuple[nn.Module, tuple[torch.Tensor]]:
    """A model of TITLES in float32, and its inputs."""
    import transformers as hub

    if name == "resnet":
        model = hub.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
        # Smooth, as a photograph is: white noise gives activations that no picture would.
        coarse = torch.randn(1, 3, 14, 14, generator=torch.Generator().manual_seed(0))
        x = nn.functional.interpolate(coarse, size=224, mode="bicubic")
    else:
        if name == "minilm":
            place = "sentence-transformers/all-MiniLM-L6-v2"
            model = hub.AutoModel.from_pretrained(place)
        else:
            place = "HuggingFaceTB/SmolLM2-135M-Instruct"
            model = hub.AutoModelForCausalLM.from_pretrained(place, use_cache=False)
        x = torch.tensor([hub.AutoTokenizer.from_pretrained(place).encode(_TEXT)[:_TOKENS]])
    return FirstOutput(model).float().eval().requires_grad_(False), (x,)


def int8(name: str, program: Any, inputs: tuple[torch.Tensor]) -> nn.Module:
    """By pt2e, per channel: static for the ResNet, and dynamic for a transformer."""
    from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    config = xnnpack.get_symmetric_quantization_config(True, is_dynamic=name != "resnet")
    observed = prepare_pt2e(program.module(), xnnpack.XNNPACKQuantizer().set_global(config))
    observed(*inputs)
    return convert_pt2e(observed)


def quantized(name: str, model: nn.Module, inputs: tuple[torch.Tensor]) -> nn.Module:
    """The LLM by `quantize_` to 8da4w, and the others to int8."""
    from torchao import quantization

    if name != "smollm":
        return int8(name, torch.export.export(model, inputs), inputs)
    recipe = quantization.Int8DynamicActivationIntxWeightConfig(
        weight_dtype=torch.int4, weight_granularity=quantization.PerGroup(32)
    )
    quantization.quantize_(model, recipe)
    return model


def lower(model: nn.Module, inputs: tuple[torch.Tensor]) -> Any:
    """Gives the ExecutorchProgramManager."""
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower

    program = torch.export.export(model, inputs)
    return to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()]).to_executorch()
