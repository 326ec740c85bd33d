"""What `gs.improve` gains on pretrained transformers through XNNPACK, with the results kept.

The judge is ExecuTorch alone: the program that unchanged code makes under `fix.applied()`, on
sentences that the search did not see.
"""

import copy
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn

import graphscope as gs
from benchmarks.pretrained import TITLES, FirstOutput, lower_program
from benchmarks.workloads import Figure, Workloads

_TOKENS = 32
_SEEN, _UNSEEN = 4, 16

Batch = tuple[torch.Tensor, ...]


class Judged(NamedTuple):
    delegates: int
    file_bytes: int
    arena_bytes: int
    outputs: torch.Tensor


class Masked(FirstOutput):
    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> Any:
        return self.model(input_ids=ids, attention_mask=mask)[0]


def run(workloads: Workloads) -> Iterator[Figure]:
    yield from figures("minilm")
    yield from figures("smollm")


def figures(name: str, depth: int | None = None) -> Iterator[Figure]:
    """`depth` cuts the model to its first layers."""
    model, batches = _model_and_batches(name, depth)
    data, unseen = batches[:_SEEN], batches[_SEEN : _SEEN + _UNSEEN]
    program = torch.export.export(model, data[0])
    start = time.perf_counter()
    fixes = gs.improve(program, lower_program, data)
    seconds = time.perf_counter() - start
    work = f"{TITLES[name]} through XNNPACK"
    target = "a third fewer, with equal results" if name == "minilm" else ""
    if not fixes:
        yield Figure(f"{work}: delegates", "no Fix", target, False if target else None)
        return
    (fix,) = fixes
    old = _judged(lower_program(copy.deepcopy(program)), unseen)
    with fix.applied():
        new = _judged(lower_program(copy.deepcopy(program)), unseen)
    is_equal = torch.equal(old.outputs, new.outputs)
    results = (
        "are equal" if is_equal else f"differ by {(old.outputs - new.outputs).abs().max():.1e}"
    )
    yield Figure(
        f"{work}: delegates",
        f"{old.delegates} to {new.delegates}; the results on {len(unseen)} unseen texts {results}",
        target,
        (3 * new.delegates <= 2 * old.delegates and is_equal) if target else None,
    )
    yield Figure(
        f"{work}: file and arena",
        f"{old.file_bytes / 1e6:.1f} to {new.file_bytes / 1e6:.1f} MB, "
        f"{old.arena_bytes / 1e3:.0f} to {new.arena_bytes / 1e3:.0f} kB",
    )
    yield Figure(f"{work}: the Fix", fix.message)
    yield Figure(
        f"{work}: the search", f"{fixes.lowerings} lowerings in {seconds:.0f} s; {fixes.stopped}"
    )


def _model_and_batches(name: str, depth: int | None) -> tuple[nn.Module, list[Batch]]:
    """MiniLM gets padded sentences with their masks, and the LLM a running text."""
    import transformers

    settings = {} if depth is None else {"num_hidden_layers": depth}
    lines = Path(__file__).with_name("sentences.txt").read_text().splitlines()
    if name == "minilm":
        repository = "sentence-transformers/all-MiniLM-L6-v2"
        model = Masked(transformers.AutoModel.from_pretrained(repository, **settings))
        tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
        encoded = tokenizer(lines, padding="max_length", truncation=True, max_length=_TOKENS)
        rows = list(zip(encoded["input_ids"], encoded["attention_mask"], strict=True))
    else:
        repository = "HuggingFaceTB/SmolLM2-135M-Instruct"
        load = transformers.AutoModelForCausalLM.from_pretrained
        model = FirstOutput(load(repository, use_cache=False, **settings))
        ids = transformers.AutoTokenizer.from_pretrained(repository).encode(" ".join(lines))
        rows = [(ids[at : at + _TOKENS],) for at in range(0, len(ids) - _TOKENS, _TOKENS)]
    batches = [tuple(torch.tensor([values]) for values in row) for row in rows]
    return model.float().eval().requires_grad_(False), batches


def _judged(manager: Any, batches: list[Batch]) -> Judged:
    from executorch.runtime import Runtime

    loaded = Runtime.get().load_program(manager.buffer)
    method = loaded.load_method("forward")
    outputs = torch.cat([method.execute(list(batch))[0].clone() for batch in batches])
    plan = manager.executorch_program.execution_plan[0]
    arena = sum(plan.non_const_buffer_sizes)
    return Judged(len(plan.delegates), len(manager.buffer), arena, outputs)
