"""Traces for the tests of the command, and a way to run it in a process of its own."""

import subprocess
import sys
from dataclasses import replace

from graphscope import formats
from graphscope.model import Finding, Graph, Recording, Ref, Step
from tests.formats.samples import call, every_field, output


def command(*arguments, **options):
    line = [sys.executable, "-m", "graphscope", *arguments]
    return subprocess.run(line, capture_output=True, text=True, **options)


def lowering(name, operator):
    x = every_field().steps[0].before.nodes[0]
    before, after = (Graph((x, call(op, op, Ref("x")), output(op))) for op in ("relu", operator))
    steps = (
        Step(0, "to_edge", "stage", None, "forward", before, after, seconds=1.5),
        Step(1, "Idle", "pass", 0, "forward", before, before),
        Step(2, "Swap", "pass", 0, "forward", before, after),
    )
    formats.save(Recording(steps), name)
    return name


def with_finding(severity, message):
    recording = every_field()
    steps = (replace(recording.steps[0], name=message), recording.steps[1])
    summary = replace(
        recording.summary, findings=(Finding("a-rule", severity, 1, ("x",), message),)
    )
    formats.save(replace(recording, steps=steps, summary=summary), "run.gscope")
    return "run.gscope"
