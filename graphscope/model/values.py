"""Plain data: what arguments and meta become once they leave torch."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NoReturn, TypeAlias, TypeVar

from graphscope.model.text import visible

V_co = TypeVar("V_co", covariant=True)


class Ref(str):
    """The name of another node of the same graph."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"%{visible(str(self))}"


class Text(str):
    """The printed form of a value that is not plain data: a dtype, a SymInt, any object."""

    __slots__ = ()

    def __repr__(self) -> str:
        return visible(str(self))


class FrozenDict(dict[str, V_co]):  # type: ignore[type-var]
    """A dict that cannot be edited, so that many snapshots may share it."""

    __slots__ = ()

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError("a snapshot cannot be edited; copy this mapping with dict() first")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)


Plain: TypeAlias = "bool | int | float | str | tuple[Plain, ...] | FrozenDict[Plain] | None"

EMPTY: FrozenDict[Any] = FrozenDict()


def refs(value: Plain) -> Iterator[Ref]:
    """Yields every node reference in `value`, in order, repeats included."""
    if isinstance(value, Ref):
        yield value
    elif isinstance(value, tuple):
        for item in value:
            if type(item) is not int:  # Most items are sizes, and a call for each would be slow.
                yield from refs(item)
    elif isinstance(value, dict):
        for item in value.values():
            yield from refs(item)


def printed(value: Plain) -> str:
    """Prints `value` as Python source would, with nodes by their bare names."""
    if isinstance(value, Ref | Text):
        return str(value)
    if isinstance(value, tuple):
        return f"[{', '.join(map(printed, value))}]"
    if isinstance(value, dict):
        entries = (f"{key}: {printed(item)}" for key, item in value.items())
        return "{" + ", ".join(entries) + "}"
    return repr(value)


def spec_text(value: bytes) -> str:
    """A compile spec is bytes: text for some backends, packed numbers for others."""
    with suppress(UnicodeDecodeError):
        text = value.decode()
        if "".join(text.split()).isprintable():
            return text
    return f"0x{value.hex()}"
