"""The edit that leaves layers in float under `quantize_`.

It gives them their float weights back afterwards, and so holds for any config and any `filter_fn`.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from graphscope.capture.hooks.intercepting import Intercept
from graphscope.experiments.improve.accuracy.float_ops import warn_of_other
from graphscope.experiments.improve.accuracy.same_model import Marks, likest
from graphscope.experiments.improve.edit import Edit, Uses, defined_by
from graphscope.experiments.improve.quantize_undone import QUANT_API

_KEPT_IN_FLOAT = """\
@contextlib.contextmanager
def kept_in_float(model, names):
    parameters = dict(model.named_parameters(remove_duplicate=False))
    weights = {name: parameters[name] for name in names}
    yield
    for name, weight in weights.items():
        path, _, attribute = name.rpartition(".")
        setattr(model.get_submodule(path), attribute, weight)
"""


@dataclass(frozen=True, eq=False)
class QuantizedModel:
    """The calls of `quantize_` on a module that was then exported, or on parts of it."""

    calls: Mapping[Marks, str]
    """For the module that each call was given, its path in what was exported."""
    weights: Mapping[str, tuple[str, ...]]
    """By the path of each layer that they changed, the full names of its changed parameters."""

    @property
    def base(self) -> str:
        """The path of the smallest module that holds all that `quantize_` was given."""
        levels = zip(*(path.split(".") for path in self.calls.values()), strict=False)
        shared = takewhile(lambda names: len(set(names)) == 1, levels)
        return ".".join(names[0] for names in shared)


def float_weights_edit(
    in_float: Mapping[QuantizedModel, Sequence[str]],
    owners: Mapping[object, str | None],
    given: Collection[str],
    uses: Uses,
) -> Edit:
    """`in_float` has the full names of parameters. The rest is as `float_ops_edit` takes it."""
    variables: dict[QuantizedModel, str] = {}
    parts = ["import contextlib\n"]
    for number, (model, names) in enumerate(in_float.items(), 1):
        if names:
            which = None if len(in_float) == 1 else number
            variables[model] = "FLOAT_WEIGHTS" if len(owners) == 1 else f"FLOAT_WEIGHTS_{number}"
            what = _described(model.base, which, owners[model])
            parts.append(_listing(variables[model], _inside(model.base, names), what))
    code = "\n\n".join([*parts, _KEPT_IN_FLOAT])
    defined = defined_by(code)
    kept: dict[Marks, list[str]] = {marks: [] for model in in_float for marks in model.calls}
    for model, variable in variables.items():
        for marks, path in model.calls.items():
            kept[marks] += _inside(path.removeprefix(model.base).lstrip("."), defined[variable])

    def quantize(quantize_: Callable[..., Any], model: Any, *args: Any, **kwargs: Any) -> Any:
        present = {name for name, _ in model.named_parameters(remove_duplicate=False)}
        found = likest(model, list(kept), given)
        if found is not None and present.issuperset(kept[found]):
            if kept[found]:
                uses.count += 1
            with defined["kept_in_float"](model, kept[found]):
                return quantize_(model, *args, **kwargs)
        if found is not None:
            warn_of_other("layers")
        elif any(names and present.issuperset(names) for names in kept.values()):
            warn_of_other("weights")
        return quantize_(model, *args, **kwargs)

    return Edit(code, (Intercept(QUANT_API, "quantize_", quantize),), uses)


def _inside(path: str, names: Sequence[str]) -> list[str]:
    """Those in the module at that path, by their names in it."""
    prefix = f"{path}." if path else ""
    return [name.removeprefix(prefix) for name in names if name.startswith(prefix)]


def _described(base: str, which: int | None, owner: str | None) -> str:
    exported = "what you export"
    if which is not None:
        exported = f"quantized model {which} that you export"
        if owner:
            exported += f", for {owner!r}"
    return f"the submodule {base!r} of {exported}" if base else exported


def _listing(variable: str, names: Sequence[str], model: str) -> str:
    lines = [
        f"# Put every call of quantize_ inside `with kept_in_float(model, {variable}):`.",
        f"# `model` is {model}.",
        f"{variable} = [",
        *(f"    {name!r}," for name in names),
        "]\n",
    ]
    return "\n".join(lines)
