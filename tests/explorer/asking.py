"""Puts the browser's questions to a trace, and reads the answers as a user sees them."""

import json

from graphscope.explorer.messages import encode, reply


def ask(shown, kind, **question):
    question.setdefault("mode", "diff")
    answer = json.loads(encode(reply(shown._content(), kind, question)))
    assert "error" not in answer, answer["error"]
    return answer["answer"]


def text(spans):
    return "".join(span if isinstance(span, str) else span["text"] for span in spans)


def sections(panel):
    return {
        section["title"]: [(label, text(value)) for label, value in section["rows"]]
        for section in panel["sections"]
    }


def inspect(trace, step, path):
    return sections(ask(trace, "node", step=step.index, node={"after": path, "before": path}))


def of_kind(trace, kind):
    return next(step for step in trace.steps if step.kind == kind)
