"""A card for each of the five questions: its figure, its chart, and the rows that explain it."""

from graphscope.analysis.figures import MethodFacts
from graphscope.analysis.reports.parts import Card
from graphscope.analysis.reports.questions.accuracy import accuracy_card
from graphscope.analysis.reports.questions.delegation import delegation_card
from graphscope.analysis.reports.questions.memory import memory_card
from graphscope.analysis.reports.questions.size import size_card
from graphscope.analysis.reports.questions.time import time_card


def question_cards(facts: MethodFacts) -> tuple[Card, ...]:
    return (
        delegation_card(facts),
        accuracy_card(facts),
        size_card(facts),
        memory_card(facts),
        time_card(facts),
    )
