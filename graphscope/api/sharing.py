"""Makes what is sent to others: the offline page, and the copy that `source=False` writes."""

from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING

from graphscope import formats
from graphscope.api.own_rules import analysis_with_rules
from graphscope.model import Finding, Recording

if TYPE_CHECKING:
    from graphscope.explorer.content import Content

_NO_MESSAGE = "The message of this finding is left out, since the trace was saved without source."


def offline_page(content: "Content") -> str:
    """Shows a progress bar once it has taken a while."""
    from graphscope.capture.steps.progress import Progress
    from graphscope.explorer.offline.page import page

    with closing(Progress(total=100)) as progress:
        return page(content, lambda percent: progress.show(percent, "writing the page"))


def without_source(recording: Recording) -> Recording:
    """The findings stay the same, though a rule may need a text that is left out to find one.

    Message and advice may quote any text, so the rules word them again from what is left.
    """
    redacted = formats.without_source(recording)
    if redacted.summary is None or not redacted.summary.findings:
        return redacted
    reworded: dict[Finding, list[Finding]] = {}
    for finding in analysis_with_rules(replace(redacted, summary=None)).findings:
        reworded.setdefault(_without_words(finding), []).append(finding)
    findings = []
    for finding in map(_without_words, redacted.summary.findings):
        unused = reworded.get(finding)
        findings.append(unused.pop(0) if unused else replace(finding, message=_NO_MESSAGE))
    return replace(redacted, summary=replace(redacted.summary, findings=tuple(findings)))


def _without_words(finding: Finding) -> Finding:
    return replace(finding, message="", advice=None)
