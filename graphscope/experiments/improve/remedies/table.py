"""The general edits that are tried, and the code to paste for a choice of them."""

import ast
import importlib.util
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any

from graphscope.experiments.improve.edit import Edit, Uses, defined_by
from graphscope.experiments.improve.remedies.edge_programs import before_partitioning

_TRANSFORMS = "executorch.backends.transforms"
_WHERE = """\
# Run PASSES on the edge program, after your own passes and before any partitioner:
#     to_edge_transform_and_lower(program, transform_passes=[*your_passes, *PASSES], ...)
#     to_edge(program).transform(PASSES)"""


@dataclass(frozen=True, slots=True)
class Remedy:
    """One pass over the edge program."""

    name: str
    """Of its class, and so of its step."""
    purpose: str
    """What it does, to follow its name in a sentence."""
    module: str
    """One of ExecuTorch, or a file of `passes/`."""
    arguments: str = ""

    @property
    def is_shipped(self) -> bool:
        return self.module.startswith("executorch.")


def remedies(written: Collection[str]) -> list[Remedy]:
    """In the order in which they run, without those that this ExecuTorch lacks.

    `written` names the weights that change, though a method that reads them does not say so.
    """
    table = [
        Remedy("DropIdleCopies", "drops copies that do nothing", "idle_copies"),
        Remedy("ScalarsAsTensors", "gives arithmetic its numbers as tensors", "scalars"),
        Remedy(
            "FindMaskedRowsInMask",
            "finds attention's fully masked rows in the mask, which is exact for finite scores",
            "masked_rows",
        ),
        Remedy(
            "FoldConstants",
            "stores the results of ops on constants",
            "constants",
            f"written={sorted(written)!r}" if written else "",
        ),
        Remedy("CSEPass", "computes a repeated op once", "executorch.exir.passes.cse_pass"),
        Remedy(
            "ReplaceSqueezeAndUnsqueezeWithViewPass",
            "makes views of squeezes",
            f"{_TRANSFORMS}.replace_squeeze_unsqueeze_with_view",
        ),
        Remedy(
            "MergeSplitConcatChainPass",
            "drops a split whose parts are joined again",
            f"{_TRANSFORMS}.merge_split_concat_chain",
        ),
        Remedy(
            "FuseCascadedTransposeOrPermuteOps",
            "joins chains of permutes",
            f"{_TRANSFORMS}.fuse_cascaded_transpose_or_permute_ops",
        ),
        Remedy(
            "RemovePermutesAroundElementwiseOps",
            "drops permutes that undo each other",
            f"{_TRANSFORMS}.remove_permutes_around_elementwise_ops",
        ),
        Remedy(
            "ReplaceNopTransposeOrPermuteWithViewPass",
            "makes views of permutes that move nothing",
            f"{_TRANSFORMS}.replace_nop_transpose_or_permute_with_view",
        ),
        Remedy("FuseViewCopyTransform", "joins chains of views", f"{_TRANSFORMS}.fuse_view_copy"),
    ]
    return [row for row in table if not row.is_shipped or importlib.util.find_spec(row.module)]


def edit_of(chosen: Sequence[Remedy]) -> Edit:
    code = _code(chosen)
    uses = Uses()

    def transformed(edge: Any) -> Any:
        uses.count += 1
        return edge.transform(_passes(code))

    return Edit(code, before_partitioning(transformed), uses)


def passes_of(chosen: Sequence[Remedy]) -> list[Any]:
    return _passes(_code(chosen))


def _passes(code: str) -> list[Any]:
    return list(defined_by(code)["PASSES"])


def _code(chosen: Sequence[Remedy]) -> str:
    modules: set[str] = set()
    names: dict[str, set[str]] = {}
    classes = []
    for remedy in chosen:
        if remedy.is_shipped:
            names.setdefault(remedy.module, set()).add(remedy.name)
            continue
        text = (resources.files(__package__) / "passes" / f"{remedy.module}.py").read_text("utf-8")
        for statement in ast.parse(text).body:
            if isinstance(statement, ast.Import):
                modules.update(alias.name for alias in statement.names)
            elif isinstance(statement, ast.ImportFrom):
                imported = names.setdefault(str(statement.module), set())
                imported.update(alias.name for alias in statement.names)
            elif isinstance(statement, ast.ClassDef):
                classes.append(str(ast.get_source_segment(text, statement)))
    imports = [f"import {module}" for module in sorted(modules)]
    imports += [
        f"from {module} import {', '.join(sorted(names[module]))}" for module in sorted(names)
    ]
    made = ", ".join(f"{remedy.name}({remedy.arguments})" for remedy in chosen)
    return "\n\n\n".join(["\n".join([_WHERE, *imports]), *classes, f"PASSES = [{made}]\n"])
