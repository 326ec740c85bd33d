"""What a backend's record can read from the bytes that the backend compiled for a delegate."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class BlobContents:
    scratch: int | None = None
    """The bytes that it takes from the runtime while it runs. None if it does not say."""
    state: int = 0
    """The bytes that it keeps from run to run."""
    weights: range = range(0)
    """Where in the blob its weights are."""
    keys: tuple[str, ...] = ()
    """Those of the named data that it cannot run without."""
    code_keys: tuple[str, ...] = ()
    """Those among them whose data is no weight."""
