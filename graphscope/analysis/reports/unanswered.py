"""The card of a question that has no answer: it says why, or what to record."""

from graphscope.analysis.reports.parts import Card
from graphscope.model import Step

ADVICE = {
    "delegation": "No partitioner ran: record to_edge_transform_and_lower or to_backend.",
    "accuracy": "Not measured: record with verify=True around convert_pt2e, or around quantize_ "
    "and the export after it.",
    "size": "The trace has no .pte: record to_executorch(), or open a .pte.",
    "memory": "The trace has no memory plan: record to_executorch(), or open a .pte.",
    "time": "Not measured: record with profile=True around to_executorch(), or give gs.load a "
    "device's etdump.",
    "loading": "What to link is unknown without a .pte: record to_executorch(), or open a .pte.",
}


def unanswered(topic: str, why: str = "") -> Card:
    return Card(topic, "", f"Not measured: {why.rstrip('.')}." if why else ADVICE[topic])


def after_failure(card: Card, failed: Step | None) -> Card:
    """More recording would give no answer where the lowering raised before it got that far."""
    if failed is None or card.topic == "accuracy" or card.caption != ADVICE[card.topic]:
        return card
    return Card(card.topic, "", f"Not reached, since {failed.name} raised.")
