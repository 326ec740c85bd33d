"""A card for each question: its figure, its chart, and the rows that explain it."""

from dataclasses import replace

from graphscope.analysis.figures import MethodFacts
from graphscope.analysis.reports.parts import Card
from graphscope.analysis.reports.questions.accuracy import accuracy_card
from graphscope.analysis.reports.questions.delegation import delegation_card
from graphscope.analysis.reports.questions.hints import hints
from graphscope.analysis.reports.questions.loading import loading_card
from graphscope.analysis.reports.questions.memory import memory_card
from graphscope.analysis.reports.questions.size import size_card
from graphscope.analysis.reports.questions.time import time_card
from graphscope.analysis.reports.unanswered import after_failure
from graphscope.model import Step


def question_cards(facts: MethodFacts) -> tuple[Card, ...]:
    cards = (
        delegation_card(facts),
        accuracy_card(facts),
        size_card(facts),
        memory_card(facts),
        time_card(facts),
        loading_card(facts),
    )
    by_topic = hints(facts)
    hinted = (replace(card, hint=by_topic.get(card.topic, card.hint)) for card in cards)
    failed = _failed_stage(facts)
    return tuple(after_failure(card, failed) for card in hinted)


def _failed_stage(facts: MethodFacts) -> Step | None:
    """The stage that ended this lowering with an exception, before it made a `.pte`."""
    timeline, result = facts.owner.ancestry.timeline, facts.owner.result
    if result.pte is not None:
        return None
    last = timeline.around(result.step.index)[-1].index
    for stage in timeline.children(None):
        if stage.error and stage.index >= last and timeline.same_lowering(stage.index, last):
            return stage
    return None
