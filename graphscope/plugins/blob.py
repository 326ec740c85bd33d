"""What a backend's record can read from the bytes that the backend compiled for a delegate."""

from collections.abc import Sequence
from dataclasses import dataclass

from graphscope.model import GraphscopeError


@dataclass(frozen=True, slots=True)
class BlobContents:
    scratch: int | None = None
    """The bytes that it takes from the runtime while it runs. None if it does not say."""
    state: int = 0
    """The bytes that it keeps from run to run."""
    weights: range = range(0)
    """Where in the blob its weights are."""
    keys: Sequence[str] = ()
    """Those of the named data that it cannot run without."""
    code_keys: Sequence[str] = ()
    """Those among them whose data is no weight."""


def check_contents(contents: object, blob_size: int) -> None:
    """Raises unless this is a BlobContents that a blob of that size can have."""
    if not isinstance(contents, BlobContents):
        raise GraphscopeError(f"it must give a gs.BlobContents, not {contents!r}")
    for size in (0 if contents.scratch is None else contents.scratch, contents.state):
        if type(size) is not int or not 0 <= size < 2**63:
            raise GraphscopeError(f"scratch and state must be numbers of bytes, not {size!r}")
    weights = contents.weights
    is_range = isinstance(weights, range) and weights.step == 1
    if not is_range or (weights and (weights.start < 0 or weights.stop > blob_size)):
        raise GraphscopeError(f"weights must be a range in its {blob_size} bytes, not {weights!r}")
    for keys in (contents.keys, contents.code_keys):
        if not isinstance(keys, list | tuple) or not all(isinstance(key, str) for key in keys):
            raise GraphscopeError(f"keys and code_keys must be lists of strings, not {keys!r}")
