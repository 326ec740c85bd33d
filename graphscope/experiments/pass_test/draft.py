"""Puts the text of a test together, and tells which of its parts a line belongs to."""

import enum
import re
from dataclasses import dataclass

from graphscope.experiments.pass_test import pass_lines
from graphscope.experiments.pass_test.assertions import Assertion, Setting
from graphscope.experiments.pass_test.forms.choice import built_with
from graphscope.experiments.pass_test.forms.parts import Parts
from graphscope.experiments.pass_test.header import Header
from graphscope.experiments.pass_test.pass_lines import PassToCall, PassWriter
from graphscope.experiments.pass_test.small_graph import SmallGraph
from graphscope.experiments.pass_test.spelling import Spelling
from graphscope.experiments.pass_test.variant import EXACT_NUMBERS, Variant
from graphscope.experiments.pass_test.wrapping import INDENT, WIDTH, wrapped


class Part(enum.Enum):
    BUILDING = enum.auto()
    BEFORE = enum.auto()
    PASS = enum.auto()
    ASSERTION = enum.auto()


@dataclass(frozen=True, slots=True)
class Draft:
    name: str
    """Of the test function."""
    setting: Setting
    definitions: list[list[str]]
    opening: list[str]
    """The first lines. If they end with a `with`, the others are inside it."""
    setup: list[str]
    before: list[str]
    call: list[str]
    after: list[str]
    holds_exact_numbers: bool

    @property
    def header(self) -> Header:
        return self.setting.header

    @property
    def text(self) -> str:
        return "".join(f"{line}\n" for line, _ in self._lines())

    def part_at(self, line_number: int) -> Part:
        return self._lines()[line_number - 1][1]

    def _lines(self) -> list[tuple[str, Part]]:
        top = [line for statement in self.header.import_lines() for line in wrapped(statement)]
        for copied in self.header.definitions:
            top += ["", "", *_all_wrapped(copied)]
        for definition in filter(None, self.definitions):
            top += ["", "", *_all_wrapped(definition)]
        top += ["", "", f"def {self.name}():", *_all_wrapped(self.opening, INDENT)]
        margin = INDENT * (2 if self.opening[-1].endswith(":") else 1)
        parts = {
            Part.BUILDING: [*top, *_all_wrapped(self.setup, margin)],
            Part.BEFORE: _all_wrapped(self.before, margin),
            Part.PASS: ["", *_all_wrapped(self.call, margin)],
            Part.ASSERTION: _all_wrapped(self.after, margin),
        }
        return [(line, part) for part, lines in parts.items() for line in lines]


def _all_wrapped(lines: list[str], margin: str = "") -> list[str]:
    return [part for line in lines for part in wrapped(margin + line if line else "")]


@dataclass(frozen=True, slots=True)
class Subject:
    """What every draft of one test has in common."""

    small: SmallGraph
    the_pass: PassToCall
    meant_keys: frozenset[str]
    reference: list[str]


def draft_of(subject: Subject, variant: Variant, assertion: Assertion, tolerance: str) -> Draft:
    """Raises UnwritableError."""
    header = Header()
    spell = Spelling(header, rounds=EXACT_NUMBERS not in variant.details)
    context = pass_lines.around_the_test(subject.small.call, spell)
    graph = built_with(Parts(subject.small, variant, spell, subject.meant_keys))
    writer = PassWriter(subject.the_pass, variant, spell)
    if assertion.reads_the_result:
        call = writer.keeping_the_result()
    else:
        call = writer.going_on_with_its_graph()
    returns = subject.the_pass.returns
    setting = Setting(subject.small, graph, header, returns, subject.reference, tolerance)
    lines = assertion.write(setting)
    # A pass may leave that to its manager, and an interpreter reads the graph and not its code.
    if graph.runnable == "module" and lines.calls_the_module:
        call.append("module.recompile()")
    return Draft(
        name=name_of_test(subject.the_pass.call.name, assertion.claim),
        setting=setting,
        definitions=[graph.definition, *lines.definitions],
        opening=[f"torch.manual_seed({variant.seed})", *context],
        setup=_without_unread_inputs(graph.lines, [*lines.before, *call, *lines.after]),
        before=lines.before,
        call=call,
        after=lines.after,
        holds_exact_numbers=spell.holds_exact_numbers,
    )


def _without_unread_inputs(setup: list[str], others: list[str]) -> list[str]:
    _inputs, *rest = setup
    return setup if any(re.search(r"\binputs\b", line) for line in [*rest, *others]) else rest


def name_of_test(step: str, claim: str) -> str:
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", step)
    room = WIDTH - len(f"def test__{claim}():")
    name = "_".join(re.findall(r"[a-z0-9]+", spaced.lower()))[:room].rstrip("_") or "pass"
    return f"test_{name}_{claim.replace(' ', '_')}"
