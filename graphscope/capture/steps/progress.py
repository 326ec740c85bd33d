"""Shows that long work is under way, in a notebook or a terminal but never in a log."""

import sys
import time
from contextvars import ContextVar
from typing import Any

from tqdm import tqdm

from graphscope.model.notebook import in_notebook

QUIET_SECONDS = 2.0
_inside: ContextVar[bool] = ContextVar("inside", default=False)


class Progress:
    """While one that is `outermost` is open, any other stays silent. A `total` gives it a bar."""

    def __init__(
        self, unit: str = "steps", outermost: bool = False, total: int | None = None
    ) -> None:
        self._start = time.monotonic()
        self._unit = unit
        self._total = total
        self._wanted = _is_watched() and not _inside.get()
        self._token = _inside.set(True) if outermost else None
        self._bar: Any = None

    def show(self, steps: int, name: str) -> None:
        if not self._wanted or time.monotonic() - self._start < QUIET_SECONDS:
            return
        if self._bar is None:
            self._bar = _new_bar(steps, self._unit, self._total)
        self._bar.set_postfix_str("".join(filter(str.isprintable, name)), refresh=False)
        self._bar.update(steps - self._bar.n)

    def close(self) -> None:
        self._wanted = False
        if self._bar is not None:
            self._bar.close()
            self._bar = None
        if self._token:
            _inside.reset(self._token)
            self._token = None


def _is_watched() -> bool:
    if in_notebook():
        return True
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # There is no stream, or it is closed.
        return False


class _CellOutput:
    """A line of text under the cell. A widget would be dead once the notebook is opened again."""

    def __init__(self) -> None:
        self._handle = sys.modules["IPython.display"].display({}, raw=True, display_id=True)

    def write(self, text: str) -> None:
        line = text.strip()
        self._handle.update({"text/plain": line} if line else {}, raw=True)


def _new_bar(steps: int, unit: str, total: int | None) -> Any:
    # tqdm's monitor is a thread that would outlive the recording.
    bar_class = type("Bar", (tqdm,), {"monitor_interval": 0})
    counter = "{n_fmt} {unit}" if total is None else "{percentage:3.0f}% |{bar:20}|"
    return bar_class(
        file=_CellOutput() if in_notebook() else None,
        initial=steps,
        unit=unit,
        total=total,
        bar_format="graphscope: " + counter + "{postfix}",
        leave=False,
        miniters=1,
    )
