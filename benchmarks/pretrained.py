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
    import transformers

    if name == "resnet":
        model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
        x = image()
    elif name == "minilm":
        repository = "sentence-transformers/all-MiniLM-L6-v2"
        model = transformers.AutoModel.from_pretrained(repository)
        x = tokens(repository)
    else:
        repository = "HuggingFaceTB/SmolLM2-135M-Instruct"
        model = transformers.AutoModelForCausalLM.from_pretrained(repository, use_cache=False)
        x = tokens(repository)
    return FirstOutput(model).float().eval().requires_grad_(False), (x,)


def image() -> torch.Tensor:
    """It is smooth, as a photograph is. White noise gives activations that no picture would."""
    coarse = torch.randn(1, 3, 14, 14, generator=torch.Generator().manual_seed(0))
    return nn.functional.interpolate(coarse, size=224, mode="bicubic")


def tokens(repository: str) -> torch.Tensor:
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    return torch.tensor([tokenizer.encode(_TEXT)[:_TOKENS]])


def int8(name: str, program: Any, inputs: tuple[torch.Tensor]) -> nn.Module:
    """Quantizes with PT2E, per channel: statically for the ResNet, and else dynamically."""
    from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    config = xnnpack.get_symmetric_quantization_config(
        is_per_channel=True, is_dynamic=name != "resnet"
    )
    observed = prepare_pt2e(program.module(), xnnpack.XNNPACKQuantizer().set_global(config))
    observed(*inputs)
    return convert_pt2e(observed)


def quantized(name: str, model: nn.Module, inputs: tuple[torch.Tensor]) -> nn.Module:
    """Quantizes the LLM to 8da4w with `quantize_`, and the other models to int8."""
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
    return lower_program(torch.export.export(model, inputs))


def lower_program(program: Any) -> Any:
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower

    return to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()]).to_executorch()
