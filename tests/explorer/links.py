"""Follows the links of an explorer as the browser does, and tells where each one leads."""

import json
from typing import NamedTuple

from graphscope.explorer.messages import encode, reply
from graphscope.explorer.opening import opening
from tests.explorer.asking import sections


class Arrival(NamedTuple):
    path: str
    method: str | None
    """None unless the step has several."""
    inspector: dict


class Browser:
    def __init__(self, shown):
        self._content = shown._content()
        self.opening = json.loads(encode(opening(self._content, 0)))

    def ask(self, kind, **question):
        answer = json.loads(encode(reply(self._content, kind, question)))
        assert "error" not in answer, (answer["error"], question)
        return answer["answer"]

    def follow(self, link, overlay=None):
        """It fails unless the node is found, drawn and inspected."""
        step = link["step"]
        entry = self.opening["steps"][step]
        node = self.ask("follow", step=step, node=link["node"], to={"step": step})
        assert node is not None, f"step {step} has no node for {link}"
        measured = self.opening["overview"]["measured"].get(overlay, ())
        mode = "after" if entry.get("plain") or step in measured else "diff"
        if "after" not in link["node"]:
            mode = "before"
        path = node.get("after", node.get("before")) if mode == "diff" else node[mode]
        assert path in link["node"].values(), f"{link} leads to {path}"
        methods = (name for name in entry.get("methods", ()) if path.startswith(f"{name}/"))
        method = next(methods, None)
        view = {"reveal": [path], "method": method, "overlay": overlay}
        picture = self.ask("picture", step=step, mode=mode, view=view)
        assert path in dict(picture["nodes"] + picture["removed"]), f"{link} is not drawn"
        panel = self.ask("node", step=step, node=node, mode=mode)
        assert panel["subtitle"] == path
        inspector = {title: dict(rows) for title, rows in sections(panel).items()}
        return Arrival(path, method, inspector)


def node_links(data):
    """Every link to a node, however deep it stands in what the browser was sent."""
    if isinstance(data, dict):
        if "node" in data and "step" in data:
            yield data
        data = list(data.values())
    if isinstance(data, list):
        for inner in data:
            yield from node_links(inner)


def distinct(links):
    return list({json.dumps([link["step"], link["node"]]): link for link in links}.values())
