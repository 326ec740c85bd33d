"""Pretrained models that static int8 hurts, each with its XNNPACK lowering and two sets of data.

The sentences were written for this file by a language model. The images are smooth noise.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.export import ExportedProgram, export

from benchmarks.pretrained import FirstOutput, lower_program

TITLES = {"minilm": "MiniLM-L6", "gpt2": "DistilGPT2", "vit": "DINOv2-small"}
_REPOSITORIES = {
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "gpt2": "distilbert/distilgpt2",
    "vit": "facebook/dinov2-small",
}
_TOKENS = 16
_PIXELS = 112
_SEEN_SENTENCES = 16
_SEEN_IMAGES = 4
_IMAGES = 12

Batch = tuple[torch.Tensor]


class Int8Model(NamedTuple):
    program: ExportedProgram
    lower: Callable[[ExportedProgram], Any]
    data: list[Batch]
    """What `lower` calibrates on."""
    unseen: list[Batch]


def int8_model(name: str, depth: int | None = None) -> Int8Model:
    """A model of TITLES, or its first `depth` layers. It gives its last hidden state."""
    import transformers

    repository = _REPOSITORIES[name]
    settings: dict[str, Any] = {} if depth is None else {"num_hidden_layers": depth}
    if name == "gpt2":
        settings["use_cache"] = False
    model = transformers.AutoModel.from_pretrained(repository, **settings)
    _with_linears(model)
    model = FirstOutput(model).float().eval().requires_grad_(False)
    if name == "vit":
        batches, seen = _images(), _SEEN_IMAGES
    else:
        batches, seen = _sentences(repository), _SEEN_SENTENCES
    data = batches[:seen]

    def lower(program: ExportedProgram) -> Any:
        return lower_program(export(static_int8(program, data), data[0]))

    return Int8Model(export(model, data[0]), lower, data, batches[seen:])


def static_int8(program: ExportedProgram, data: list[Batch]) -> torch.nn.Module:
    """Quantizes per channel, with XNNPACK's quantizer."""
    from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    class Quantizer(xnnpack.XNNPACKQuantizer):
        def transform_for_annotation(self, model: Any) -> Any:
            # The stock one turns the scalars of integer ops into floats, which cannot index.
            return model

    config = xnnpack.get_symmetric_quantization_config(is_per_channel=True)
    prepared = prepare_pt2e(program.module(), Quantizer().set_global(config))
    for batch in data:
        prepared(*batch)
    return convert_pt2e(prepared)


def _with_linears(model: torch.nn.Module) -> None:
    """GPT-2 has its own class for a linear layer, which the quantizer does not know."""
    from transformers.pytorch_utils import Conv1D

    for path, layer in list(model.named_modules()):
        if isinstance(layer, Conv1D):
            linear = torch.nn.Linear(*layer.weight.shape)
            linear.load_state_dict({"weight": layer.weight.T, "bias": layer.bias})
            model.set_submodule(path, linear)


def _sentences(repository: str) -> list[Batch]:
    """Each is cut to the same number of tokens."""
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    lines = Path(__file__).with_name("sentences.txt").read_text().splitlines()
    encoded = tokenizer(lines, truncation=True, max_length=_TOKENS)["input_ids"]
    return [(torch.tensor([tokens]),) for tokens in encoded]


def _images() -> list[Batch]:
    coarse = torch.randn(_IMAGES, 3, 14, 14, generator=torch.Generator().manual_seed(0))
    images = torch.nn.functional.interpolate(coarse, size=_PIXELS, mode="bicubic")
    return [(image[None].clone(),) for image in images]
