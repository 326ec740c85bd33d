"""`empty-buffer`: the file lacks the first contents of a buffer, and the results depend on them."""

from collections.abc import Iterator

from graphscope.analysis.rules.rule import Rule
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import listed, who
from graphscope.model import Finding, Graph


def empty_buffer(timeline: Timeline) -> Iterator[Finding]:
    for check in timeline.recording.checks:
        if check.cause == "buffer":
            step = timeline.steps[check.step]
            names = [_name_in_model(step.after, path) for path in check.nodes]
            message = (
                f"{who(timeline, step)} stored no contents for {listed(names)}, which the model "
                f"writes to. Started from zeros, the program is wrong on {check.inputs} in "
                f"{check.description}."
            )
            yield Finding(EMPTY_BUFFER.name, "warning", check.step, check.nodes, message)


def _name_in_model(graph: Graph | None, path: str) -> str:
    node = None if graph is None else graph.node_at(path)
    return f"the buffer {node.constant.name!r}" if node and node.constant else path


EMPTY_BUFFER = Rule(
    name="empty-buffer",
    test=empty_buffer,
    needs=("verify", "to_executorch"),
    manual="findings.md#empty-buffer",
    advice=(
        "Have the contents stored: pass `ExecutorchBackendConfig(passes="
        "[InitializedMutableBufferPass([name])])` to `to_executorch`."
    ),
    can_cause_exception=False,
    shrinkable=False,
)
