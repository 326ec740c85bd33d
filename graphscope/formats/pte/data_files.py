"""Finds the `.ptd` files that hold a program's weights. The program does not name them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from graphscope.formats.errors import quoted
from graphscope.formats.pte.files import File
from graphscope.formats.pte.program import Tensor


@dataclass(frozen=True, slots=True)
class Wanted:
    """What a program may ask for that is not in its `.pte`."""

    tensors: Sequence[Tensor]
    """Its external tensors, which it asks for by name."""
    strings: Collection[str]
    """Those in its delegates, some of which are keys."""

    @property
    def keys(self) -> set[str]:
        return {tensor.name for tensor in self.tensors}.union(self.strings)


@dataclass(frozen=True, slots=True)
class Choice:
    files: tuple[File, ...]
    gaps: tuple[str, ...]


def choose(candidates: Sequence[File], wanted: Wanted, own_name: str) -> Choice:
    """Models of one family share their keys, so a file's tensors must have the stated types.

    Of the files that fit, `own_name` comes first, and then the one with the most wanted keys and
    the fewest others. Each further file is taken only if it has a key that is still lacking.
    """
    keys = wanted.keys

    def preference(file: File) -> tuple[bool, int, int, str]:
        wanted_count = len(keys & file.named.keys())
        return file.name != own_name, -wanted_count, len(file.named), file.name

    files = []
    gaps = []
    misfits = {}
    lacking = set(keys)
    for file in sorted(candidates, key=preference):
        if lacking.isdisjoint(file.named):
            continue
        if misfit := _misfit(file, wanted.tensors):
            misfits[file.name] = misfit.name
            continue
        files.append(file)
        lacking -= file.named.keys()
        if others := sorted(file.named.keys() - keys):
            gaps.append(
                f"{quoted(file.name)} also holds {quoted(others)}, which this program does not ask "
                "for: the file is shared or is another model's, and all its bytes are counted."
            )
    for file_name, tensor_name in misfits.items():
        if tensor_name in lacking:
            gaps.append(
                f"{quoted(file_name)}, beside it, is another model's: its {quoted(tensor_name)} "
                "has another shape or dtype."
            )
    return Choice(tuple(files), tuple(gaps))


def _misfit(file: File, tensors: Sequence[Tensor]) -> Tensor | None:
    for tensor in tensors:
        if tensor.name in file.named and not file.fits(tensor):
            return tensor
    return None
