"""Takes scales and zero points out of a diff. Other weights make them differ, and no pass does."""

from dataclasses import replace

from graphscope.analysis.diff.diff import Diff
from graphscope.analysis.diff.fields import FieldChange
from graphscope.analysis.quant import QuantArgs, quant_args
from graphscope.model import Node

_ARGUMENTS = ("scale", "scales", "zero_point", "zero_points")


def without_scales(diff: Diff) -> Diff:
    changed = {}
    for name, changes in diff.changed.items():
        old, new = diff.before.by_name[diff.sources[name]], diff.after.by_name[name]
        if others := tuple(change for change in changes if not _is_of_scale(change, old, new)):
            changed[name] = others
    subdiffs = tuple(inner._replace(diff=without_scales(inner.diff)) for inner in diff.subdiffs)
    return replace(diff, changed=changed, subdiffs=subdiffs)


def _is_of_scale(change: FieldChange, old: Node, new: Node) -> bool:
    is_argument = change.field in ("args", "kwargs") and change.name.endswith(_ARGUMENTS)
    if not (is_argument or change.field == "quant"):
        return False
    before, after = quant_args(old), quant_args(new)
    return before != after and list(map(_unscaled, before)) == list(map(_unscaled, after))


def _unscaled(args: QuantArgs) -> QuantArgs:
    return replace(args, scale=None, zero_point=None)
