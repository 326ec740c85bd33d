"""Lowers six pretrained models inside `gs.record(verify=True)`, and lists what is found."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.export import Dim, export

import graphscope as gs
from benchmarks import pretrained
from benchmarks.workloads import Figure, Workloads, alarms

_SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
_DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
_CACHE_LENGTH = 64


def resnet() -> Any:
    model, inputs = pretrained.pretrained("resnet")
    return export(pretrained.int8("resnet", export(model, inputs), inputs), inputs)


def minilm() -> Any:
    model, inputs = pretrained.pretrained("minilm")
    return export(pretrained.int8("minilm", export(model, inputs), inputs), inputs)


def distilbert() -> Any:
    """It takes keyword arguments of a dynamic length, and gives a record."""
    import transformers

    model = transformers.AutoModelForSequenceClassification.from_pretrained(_DISTILBERT).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(_DISTILBERT)
    encoded = tokenizer("The program runs, and its answers are right.", return_tensors="pt")
    inputs = {name: encoded[name] for name in ("input_ids", "attention_mask")}
    length = Dim("length", min=2, max=128)
    return export(model, (), inputs, dynamic_shapes={name: {1: length} for name in inputs})


def dinov2() -> Any:
    import transformers

    model = transformers.AutoModel.from_pretrained("facebook/dinov2-small").eval()
    return export(pretrained.FirstOutput(model), (pretrained.image(),))


def whisper() -> Any:
    import transformers

    model = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").eval()
    spectrogram = torch.randn(1, 80, 3000, generator=torch.Generator().manual_seed(0))
    return export(pretrained.FirstOutput(model.encoder), (spectrogram,))


def smollm() -> Any:
    import transformers
    from transformers.integrations.executorch import convert_and_export_with_cache

    generation = transformers.GenerationConfig(
        use_cache=True,
        cache_implementation="static",
        cache_config={"batch_size": 1, "max_cache_len": _CACHE_LENGTH},
    )
    model = transformers.AutoModelForCausalLM.from_pretrained(
        _SMOLLM, dtype=torch.float32, generation_config=generation
    ).eval()
    length = Dim("length", max=_CACHE_LENGTH - 1)
    shapes = {"input_ids": {1: length}, "cache_position": {0: length}}
    tokens = pretrained.tokens(_SMOLLM)[:, :8]
    return convert_and_export_with_cache(model, tokens, torch.arange(8), shapes, strict=True)


EXPORTS: dict[str, Callable[[], Any]] = {
    "ResNet-50, static int8": resnet,
    "MiniLM-L6, dynamic int8": minilm,
    "DistilBERT, with a dynamic length": distilbert,
    "DINOv2-small": dinov2,
    "Whisper-tiny's encoder": whisper,
    "SmolLM2-135M with a static cache, through transformers' export": smollm,
}


def check(title: str) -> Iterator[Figure]:
    with gs.record(verify=True) as trace:
        pretrained.lower_program(EXPORTS[title]())
    faults = alarms(trace.findings)
    checked = [row for row in trace.checks if row.outcome != "not checked"]
    ends = [f"{row.kind}: {row.outcome}" for row in trace.checks if row.kind in ("eager", "final")]
    measured = (
        f"{len(faults)} errors and warnings; {len(checked)} of {len(trace.checks)} links checked; "
        f"{', '.join(ends)}"
    )
    to_judge = [f"{fault.rule}: {fault.message}" for fault in faults] + trace.gaps
    yield Figure(title, measured, "none that is false", None if to_judge else True)
    for text in to_judge:
        yield Figure(title, " ".join(text.split())[:300])


def run(workloads: Workloads) -> Iterator[Figure]:
    for title in EXPORTS:
        yield from check(title)
