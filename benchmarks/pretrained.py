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


def lower(model: nn.Module, inputs: tuple[torch.Tensor]) -> Any:
    """Gives the ExecutorchProgramManager."""
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower

    program = torch.export.export(model, inputs)
    return to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()]).to_executorch()
