"""Runs `gs.improve` on pretrained models that static int8 hurts.

Each fix is judged without graphscope: in ExecuTorch's runtime, on data that the search did not see.
"""

import sys
import time
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import graphscope as gs
from benchmarks.workloads import Figure, Workloads

TARGETS = {"minilm": 17, "gpt2": 20, "vit": 15}
MARGINS = {"minilm": 0, "gpt2": 1, "vit": 1}
"""Asked for beyond the target, since unseen data may come out a little worse."""
LEAST_INT8 = {"minilm": 30}


def run(workloads: Workloads) -> Iterator[Figure]:
    for name in TARGETS:
        yield from figures(name)


def figures(name: str) -> Iterator[Figure]:
    from benchmarks.int8_models import TITLES, int8_model

    model, title, target = int8_model(name), TITLES[name], TARGETS[name]
    asked = target + MARGINS[name]
    start = time.process_time()
    plain = model.lower(model.program)
    lowering_seconds = time.process_time() - start
    before, linears = _sqnr(model, plain), _int8_linears(plain)
    del plain

    fixes, search_seconds = _improved(model, asked)
    work = f"{title}, static int8: `improve` with a target of {asked} dB, on unseen data"
    if not fixes:
        yield Figure(work, f"no fix: {' '.join(fixes.notes)}", f"{target} dB", False)
        return
    with fixes[0].applied():
        fixed = model.lower(model.program)
    after, left = _sqnr(model, fixed), _int8_linears(fixed)
    least = LEAST_INT8.get(name, 0)
    yield Figure(
        work,
        f"from {before:.1f} dB to {after:.1f} dB, with {left} of {linears} linears in int8",
        f"{target} dB, with {least} in int8" if least else f"{target} dB",
        after >= target and left >= least,
    )
    yield Figure("the same: what it says", f"{fixes[0].message} ({fixes.lowerings} lowerings)")
    yield Figure("the same: what a ranking by own SQNR needs in float", _by_own_sqnr(model, asked))
    yield Figure(
        "the same: the search's CPU time apart from its lowerings, against one plain lowering",
        f"{search_seconds / lowering_seconds:.2f}× ({search_seconds:.1f} s "
        f"against {lowering_seconds:.1f} s)",
        "1×",
        search_seconds <= lowering_seconds,
    )


def _improved(model: Any, target: float) -> tuple[Any, float]:
    """With the CPU seconds of all but its lowerings."""
    from graphscope.experiments.improve import search

    run_lowering: Callable[..., Any] = search.run_lowering
    in_lowerings = 0.0

    def timed(*args: Any, **kwargs: Any) -> Any:
        nonlocal in_lowerings
        start = time.process_time()
        lowered = run_lowering(*args, **kwargs)
        in_lowerings += time.process_time() - start
        return lowered

    start = time.process_time()
    with mock.patch.object(search, "run_lowering", timed):
        fixes = gs.improve(model.program, model.lower, model.data, target, topics="accuracy")
    return fixes, time.process_time() - start - in_lowerings


def _sqnr(model: Any, lowered: Any) -> float:
    from tests.cases.fixes import sqnr

    return sqnr(model.program, lowered, model.unseen)


def _int8_linears(lowered: Any) -> int:
    from tests.cases.fixes import int8_weights

    return int8_weights(lowered)


def _by_own_sqnr(model: Any, target: float) -> str:
    """It is measured on the converted graph, with the data of the search."""
    from benchmarks.int8_models import static_int8
    from graphscope.execute.inputs import Inputs
    from graphscope.execute.jobs.trusted import trusted_job
    from graphscope.experiments.improve.accuracy.watch import Watch
    from graphscope.experiments.improve.edit import intercepting
    from graphscope.verify.accuracy.by_own_sqnr import by_own_sqnr
    from graphscope.verify.accuracy.layers import converted_layers
    from graphscope.verify.accuracy.measure import measure
    from graphscope.verify.accuracy.trials import Trials

    watch = Watch(())
    with intercepting(watch.intercepts()):
        static_int8(model.program, model.data)
    (converted,) = watch.quantized
    graph, snapshot = converted.graph, converted.snapshot
    batches = [Inputs(batch, {}) for batch in model.data]
    with trusted_job():
        layers = measure(graph, snapshot, converted_layers(graph, snapshot), batches).layers
    groups = converted.quantization.groups
    point = by_own_sqnr(Trials(converted.quantization, batches), layers, target)
    weighted = sum(group.weights > 0 for group in point.in_float)
    return (
        f"{len(point.in_float)} of {len(groups)} layers, {weighted} of them with weights, "
        f"for {point.score:.1f} dB"
    )


if __name__ == "__main__":
    for name in sys.argv[1:]:
        for figure in figures(name):
            print(figure, flush=True)
