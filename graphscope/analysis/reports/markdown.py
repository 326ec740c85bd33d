"""Writes an overview as Markdown, in which the user's text stays text."""

import re
from collections.abc import Iterator

from graphscope.analysis.reports.parts import Alert, Card, FixHead, Overview, Section
from graphscope.analysis.reports.tables import Table
from graphscope.model.text import visible, visible_lines

_MARKUP = re.compile(
    r"""
    [\\`*\[\]<>|~&$!]
    | (?<![^\W_])_ | _(?![^\W_])  # An underscore inside a word is no emphasis.
    | ^[-+=](?!\d)                # It would begin a list, or underline a heading.
    | (?<=\d)[.)](?=\ )           # It would number a list.
    """,
    re.VERBOSE,
)
_LINKING = re.compile(r"(?:[@#]|:(?=//)|(?<=www)\.)+")
"""What a pull request links even if it is escaped. Two code spans must not touch, hence the run."""


def markdown(overview: Overview) -> str:
    blocks = [f"## {literal(overview.title)}", literal(overview.facts)]
    if overview.fix:
        blocks += _fix_head(overview.fix)
    blocks.append("\n".join(_alert(alert) for alert in overview.alerts))
    if overview.fix:
        blocks += ["### Code", fenced("python", visible_lines(overview.fix.code.rstrip()))]
    if overview.figures:
        blocks.append(_table(overview.figures))
    has_several = len(overview.sections) > 1
    if overview.passes and has_several:  # At the end, it would read as the last section's.
        blocks += _card(overview.passes)
    for section in overview.sections:
        if has_several:
            blocks.append(f"## {literal(section.name)}")
        blocks += _section(section)
    if overview.passes and not has_several:
        blocks += _card(overview.passes)
    if overview.first_diff:
        title, lines = overview.first_diff
        blocks += [f"## {literal(title.text)}", fenced("diff", "\n".join(map(visible, lines)))]
    return "\n\n".join(block for block in blocks if block) + "\n"


def literal(text: str) -> str:
    escaped = _MARKUP.sub(r"\\\g<0>", visible(text))
    return _LINKING.sub(r"`\g<0>`", escaped)


def fenced(language: str, text: str) -> str:
    """The fence is longer than any run of backticks in the text, which so cannot end it."""
    longest_run = max((len(run) for run in re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest_run + 1)
    return f"{fence}{language}\n{text}\n{fence}"


def _fix_head(head: FixHead) -> Iterator[str]:
    yield f"**{literal(head.sentence)}** {literal(head.detail)}".rstrip()
    yield _table(head.table)
    yield literal(head.note)
    yield "\n".join(f"- {label}: {literal(step.text)}" for label, step in head.links)
    if head.search:
        yield from _card(head.search)


def _alert(alert: Alert) -> str:
    text = f"{alert.sentence.text} {alert.detail}".strip()
    if alert.where.text:
        text += f" (step {alert.where.step}, {alert.where.text})"
    return f"- **{alert.severity}**: {literal(text)}"


def _table(table: Table) -> str:
    lines = [table.columns, ["---"] * len(table.columns)]
    lines += ([literal(cell.text) for cell in row.cells] for row in table.rows)
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _section(section: Section) -> Iterator[str]:
    yield " → ".join(literal(f"{name.text} ({outcome})") for name, outcome in section.stages)
    if section.changes:
        yield _table(section.changes)
    for card in section.cards:
        yield from _card(card)


def _card(card: Card) -> Iterator[str]:
    yield f"### {card.title[0].upper()}{card.title[1:]}"
    caption = literal(card.caption)
    yield f"**{literal(card.headline)}** {caption}" if card.headline else caption
    lines = []
    for row in card.first_rows:
        name, *others = (literal(cell.text) for cell in row.cells)
        lines.append(f"- {name}: {' — '.join(others)}")
    yield "\n".join(lines)
    yield literal(card.more_rows)
    yield literal(card.note)
    yield literal(card.hint)
