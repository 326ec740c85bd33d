"""Collects what a recording could not record, and warns of each cause once."""

import sys
import traceback
import warnings
from contextlib import suppress

_MAX_MESSAGE = 300
_OLD_VERSION = "an old version"


class Gaps:
    """Its dicts are sets that keep their order."""

    def __init__(self) -> None:
        self.of_trace: dict[str, None] = {}
        self.internal_errors: dict[str, None] = {}
        self._unplaced: dict[str, None] = {}
        self._warned_causes: set[str] = set()
        self._users_file, self._users_line = _users_place()
        self.warns = True
        """False for a recording that the user's code did not ask for, and so must not notice."""

    def add(self, text: str, *, warn: bool = True) -> None:
        """Adds a gap of the whole trace."""
        self.of_trace[text] = None
        if warn:
            self._warn(text, causes={text})

    def add_old_version(self, text: str) -> None:
        self.of_trace[text] = None
        self._warn(text, causes={_OLD_VERSION})

    def add_missing_hook(self, text: str) -> None:
        """The warning about an old version stands for all the hooks that the version lacks."""
        self.add(text, warn=_OLD_VERSION not in self._warned_causes)

    def add_internal_error(self, what: str, error: Exception) -> None:
        """For a fault in an instrument, a hook or a reader. The recorder puts it on a step."""
        reason = _reason(error)
        text = f"{what} failed: {reason}"
        self.internal_errors[text] = None
        self._unplaced[text] = None
        if _OLD_VERSION not in self._warned_causes:
            # A broken hook fails alike in every step, and a broken reader on every node.
            self._warn(text, causes={what, reason})

    def add_failure(self, what: str, error: Exception) -> None:
        """For a failure that loses no step and no check, such as a full disk."""
        self.add(f"{what} failed: {_reason(error)}")

    def take_unplaced(self) -> list[str]:
        """The internal errors since the last call."""
        texts = list(self._unplaced)
        self._unplaced.clear()
        return texts

    def _warn(self, text: str, causes: set[str]) -> None:
        if not self.warns or causes & self._warned_causes:
            return
        self._warned_causes |= causes
        message = f"graphscope: {text}. The lowering is not affected; the trace has a gap."
        try:
            warnings.warn_explicit(message, RuntimeWarning, self._users_file, self._users_line)
        except RuntimeWarning:  # The user's filter makes warnings errors, which must not escape.
            with suppress(OSError, ValueError):
                print(message, file=sys.stderr)


def _reason(error: Exception) -> str:
    with suppress(Exception):  # Printing an exception runs its author's code.
        return f"{type(error).__name__}: {str(error)[:_MAX_MESSAGE]}"
    return type(error).__name__


def _users_place() -> tuple[str, int]:
    """The file and the line that called graphscope, which a warning should name."""
    for frame, line in traceback.walk_stack(sys._getframe()):
        if not frame.f_globals.get("__name__", "").startswith("graphscope."):
            return frame.f_code.co_filename, line
    return "<unknown>", 0
