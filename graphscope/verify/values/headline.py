"""Chooses the one of a step's differences that its check names."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from graphscope.execute.errors import UnrunnableError
from graphscope.execute.jobs.launch import run_again
from graphscope.execute.run import RunResult
from graphscope.verify.rounding.closeness import ValueDifference, output_phrase
from graphscope.verify.rounding.noise import beyond_rounding, is_quantized


def headline(
    before: RunResult,
    after: RunResult,
    found: Sequence[ValueDifference],
    gradients: Mapping[int, str],
) -> ValueDifference:
    """The worst that is beyond rounding. `gradients` has the phrases for such outputs.

    A result that is zero but for rounding has the lowest SQNR of all, and shows no fault.
    """
    worst = found[0]
    has_choice = len(found) > 1 and not found[1].close and worst.sqnr is not None
    if has_choice and not is_quantized(before.graph) and not is_quantized(after.graph):
        with suppress(UnrunnableError):
            worst = run_again(lambda: beyond_rounding(before, found, cancels=True), before) or worst
    count = len(after.outputs)
    phrases = {output_phrase(position, count): phrase for position, phrase in gradients.items()}
    return replace(worst, what=phrases.get(worst.what, worst.what))
