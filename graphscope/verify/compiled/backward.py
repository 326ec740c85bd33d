"""Computes gradients in a forked child, also where autograd's engine refuses to.

A build of torch for GPUs starts threads for them, even if only the CPU is used. Its engine then
raises in any child. The nodes of autograd's graph can still be called, one after the other.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch.autograd.function import BackwardCFunction
from torch.autograd.graph import GradientEdge, get_gradient_edge

_HOOKS = "graphscope's hooks"


def note_hooks() -> None:
    """For the rest of a child's life. Only the engine can reach the hooks that autograd keeps."""
    register = torch.Tensor.register_hook

    def noting(tensor: torch.Tensor, hook: Any) -> Any:
        handle = register(tensor, hook)  # type: ignore[no-untyped-call]
        edge = get_gradient_edge(tensor)
        edge.node.metadata.setdefault(_HOOKS, []).append((edge.output_nr, hook))  # type: ignore[attr-defined]
        return handle

    torch.Tensor.register_hook = noting  # type: ignore[method-assign]


def pull_back(
    roots: Sequence[torch.Tensor], tangents: Sequence[torch.Tensor], wanted: Sequence[GradientEdge]
) -> Sequence[torch.Tensor | None]:
    """As `torch.autograd.grad`, with None for what the roots do not depend on."""
    if _engine_runs():
        return torch.autograd.grad(roots, wanted, tangents, allow_unused=True)
    # A compiled backward graph asks this before it overwrites what was saved for it.
    torch._C._autograd._get_current_graph_task_keep_graph = lambda: False
    with torch.no_grad():
        arrived = _walk([get_gradient_edge(root) for root in roots], tangents)
    return [arrived[edge.node].get(edge.output_nr) for edge in wanted]


@cache
def _engine_runs() -> bool:
    with torch.enable_grad():
        probe = torch.zeros((), requires_grad=True)
        try:
            torch.autograd.grad(probe.clone(), probe)
        except RuntimeError:
            return False
    return True


def _walk(roots: Sequence[GradientEdge], tangents: Sequence[Any]) -> dict[Any, dict[int, Any]]:
    """For each node, the sum of the gradients that came to each of its inputs."""
    arrived: dict[Any, dict[int, Any]] = defaultdict(dict)

    def hand_to(node: Any, number: int, gradient: torch.Tensor) -> None:
        stated = node._input_metadata[number]
        gradient = gradient.sum_to_size(stated.shape).to(stated.dtype)
        earlier = arrived[node].get(number)
        arrived[node][number] = gradient if earlier is None else earlier + gradient

    for root, tangent in zip(roots, tangents, strict=True):
        hand_to(root.node, root.output_nr, tangent)
    waits_for = _senders([root.node for root in roots])
    ready = [node for node in arrived if not waits_for[node]]
    while ready:
        node = ready.pop()
        _apply_hooks(node, arrived[node])
        edges = [edge for edge in node.next_functions if edge[0] is not None]
        gradients = _call(node, arrived[node]) if edges and arrived[node] else [None] * len(edges)
        for (receiver, number), gradient in zip(edges, gradients, strict=True):
            if gradient is not None:
                hand_to(receiver, number, gradient)
            waits_for[receiver] -= 1
            if not waits_for[receiver]:
                ready.append(receiver)
    return arrived


def _apply_hooks(node: Any, arrived: dict[int, Any]) -> None:
    for number, hook in node.metadata.get(_HOOKS, ()):
        if number in arrived and (changed := hook(arrived[number])) is not None:
            arrived[number] = changed


def _senders(roots: Sequence[Any]) -> Counter[Any]:
    """How many edges lead to each node."""
    counts: Counter[Any] = Counter()
    seen = set(roots)
    pending = list(seen)
    while pending:
        for receiver, _ in pending.pop().next_functions:
            if receiver is None:
                continue
            counts[receiver] += 1
            if receiver not in seen:
                seen.add(receiver)
                pending.append(receiver)
    return counts


def _call(node: Any, arrived: dict[int, Any]) -> list[Any]:
    """One gradient for each edge that leads somewhere."""
    given = [arrived.get(number) for number in range(len(node._input_metadata))]
    if isinstance(node, BackwardCFunction):
        result, needed = _call_in_python(node, given), list(node.needs_input_grad)
    else:
        result, needed = node(*given), [edge[0] is not None for edge in node.next_functions]
    results = result if isinstance(result, tuple | list) else [result]
    return [gradient for gradient, is_needed in zip(results, needed, strict=False) if is_needed]


def _call_in_python(node: Any, given: Sequence[Any]) -> Any:
    """An `autograd.Function` expects zeros in place of a missing gradient."""
    filled = []
    for gradient, stated in zip(given, node._input_metadata, strict=True):
        is_missing = gradient is None and stated.dtype is not None
        filled.append(torch.zeros(stated.shape, dtype=stated.dtype) if is_missing else gradient)
    return node.apply(*filled)
