"""Names the outputs of a joint or a backward graph after the inputs whose gradients they are."""

from collections.abc import Sequence

from torch import fx

from graphscope.model import Graph


def input_names(snapshot: Graph) -> list[str]:
    """A weight has the name that its model gives it."""
    nodes = (node for node in snapshot.nodes if node.op == "placeholder")
    return [node.constant.name if node.constant else node.name for node in nodes]


def gradient_phrases(graph: fx.Graph, names: Sequence[str]) -> dict[int, str]:
    """By the positions of the outputs. `names` are those of the traced graph's inputs."""
    phrases = {}
    # AOTAutograd describes each output by an object of a private class.
    for position, described in enumerate(graph.output_node().meta.get("desc") or ()):
        if (differentiated := getattr(described, "grad_of", None)) is None:
            continue
        index = getattr(differentiated, "idx", len(names))
        if type(differentiated).__name__ == "PlainAOTInput" and index < len(names):
            phrases[position] = f"the gradient of {names[index]}"
        else:
            phrases[position] = f"the gradient that is output {position}"
    return phrases
