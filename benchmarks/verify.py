"""What `verify=True` and type inference cost, and that the large lowerings come out clean."""

import os
import time
from collections.abc import Callable
from typing import Any
from unittest import mock

import graphscope as gs
from benchmarks.workloads import TITLES, Figure, Workloads, lower


def run(workloads: Workloads) -> list[Figure]:
    lower("llama1")  # Imports and first-call caches belong to neither side.
    return [figure for name in ("llama8", "mobilenet") for figure in _figures(name)]


def _figures(name: str) -> list[Figure]:
    from graphscope.verify.types.stale_types import TypeObserver

    start = _cpu()
    lower(name)
    plain = _cpu() - start
    typing: list[float] = []
    timed = {hook: _timed(getattr(TypeObserver, hook), typing) for hook in ("opened", "closed")}
    start = _cpu()
    with mock.patch.multiple(TypeObserver, **timed), gs.record(verify=True) as trace:
        lower(name)
    verified = _cpu() - start
    share = sum(typing) / plain
    alarms = [f for f in trace.findings if f.severity != "note" and f.rule != "not-delegated"]
    return [
        Figure(
            f"{TITLES[name]}: CPU with verify=True, the runtime's process included",
            f"{verified / plain:.2f}× ({verified:.0f} s against {plain:.0f} s unrecorded)",
        ),
        Figure(f"{TITLES[name]}: CPU of type inference", f"{share:.1%}", "under 1%", share < 0.01),
        Figure(
            f"{TITLES[name]}: errors and warnings with verify=True, but `not-delegated`",
            str(len(alarms)),
            "0",
            not alarms,
        ),
    ]


def _cpu() -> float:
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


def _timed(function: Callable[..., None], seconds: list[float]) -> Callable[..., None]:
    def timed(*args: Any) -> None:
        start = time.process_time()
        function(*args)
        seconds.append(time.process_time() - start)

    return timed
