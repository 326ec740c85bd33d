"""Shows the lines of a failed export with their code: above the picture, and in the inspector."""

from collections.abc import Iterator

from graphscope.analysis.facts.blockers import Part, all_blockers, in_words, parts_of
from graphscope.analysis.facts.modules import line_of
from graphscope.explorer.content import Content
from graphscope.explorer.spans import Banner, Json, Row, Span, clipped, link, section, styled
from graphscope.explorer.step_graphs import either
from graphscope.model import Blocker, ModelLine, Step
from graphscope.model.text import shortened

_MOST_BLOCKERS = 8
_LONGEST_IN_BANNER = 300


def blocker_banners(content: Content, step: Step) -> list[Banner]:
    """They stay in view while the inspector shows the node."""
    if not step.blockers or step.error is None:
        return []
    first, *others = all_blockers(content.analysis, step)[:_MOST_BLOCKERS]
    said, _, _ = str(step.error.root).strip().partition("\n")
    banners = [_banner("● Export failed: ", in_words(first) or said, first)]
    banners += [_banner("Also: ", in_words(blocker) or "", blocker) for blocker in others]
    for advice in _advice(content, step):
        banners.append(Banner("plain", [styled("Advice: ", "note"), *_with_code_styled(advice)]))
    return banners


def blocker_sections(content: Content, step: Step) -> list[Json]:
    if not step.blockers:
        return []
    sections = []
    for number, blocker in enumerate(all_blockers(content.analysis, step)[:_MOST_BLOCKERS], 1):
        sections += section(f"Blocker {number}", _rows(blocker))
    return sections


def _banner(title: str, clause: str, blocker: Blocker) -> Banner:
    text = [styled(title, "error"), shortened(clause, _LONGEST_IN_BANNER)]
    for part in parts_of(blocker):
        text += [styled(f"\n{part.role} ", "muted"), _place(part.line), " ", *_code(part)]
    return Banner("error", text)


def _rows(blocker: Blocker) -> Iterator[Row]:
    for part in parts_of(blocker):
        module = [styled(f" in {part.line.module}", "muted")] if part.line.module else []
        yield part.role, [_place(part.line), *module]
        if code := _code(part):
            yield "", code
    if blocker.size is not None:
        size = blocker.size
        name = link(size.input, node=either(size.node)) if size.node else size.input
        yield "size", [f"{size.name}, dimension {size.dimension} of ", name]


def _place(line: ModelLine) -> Span:
    place = str(line_of(line.source))
    return place if line.node is None else link(place, node=either(line.node))


def _code(part: Part) -> list[Span]:
    source = part.line.source
    if source is None or not source.code:
        return []
    return [styled(shortened(source.code, _LONGEST_IN_BANNER), "code")]


def _with_code_styled(text: str) -> Iterator[Span]:
    """Advice has its code between backticks."""
    for position, piece in enumerate(clipped(text).split("`")):
        yield styled(piece, "code") if position % 2 else piece


def _advice(content: Content, step: Step) -> Iterator[str]:
    for finding in content.findings_of(step.index):
        if finding.advice is not None:
            yield finding.advice
