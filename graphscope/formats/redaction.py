"""Takes source lines, file paths and tracebacks out of a recording, so that it can be shared."""

import dataclasses
import re
from collections.abc import Iterable
from itertools import chain
from typing import Any

from graphscope.model import (
    Failure,
    FrozenDict,
    Graph,
    Lowered,
    Node,
    Recording,
    Ref,
    Remark,
    Source,
)
from graphscope.model.text import CUT

_PATH = "<path>"
_CODE = "<source>"

_SOURCE_KEY = re.compile(r"stack_?trace|traceback|(^|_)(source_(code|line)|code|lineno)$", re.I)
_PATH_KEY = re.compile(r"(^|_)(path|dir|directory|folder|file|filename)s?$", re.I)

# Names of nodes, which may hold a slash; and fields that hold numbers alone.
_KEPT = {"node", "delegate", "ids", "lineage", "counts", "values", "ptes"}

# Not `.c`, `.h` or `.mm`, in which the names of modules and operators end too.
_SUFFIX = r"\.(?:py[ciwx]?|ipynb|cpp|hpp|dylib|dll|(?:c|cc|cu|h|mm)(?=:\d))\b"
_ROOT = (
    r"(?:~[\w.-]*|\.\.?|\$\{?\w+\}?|(?<!:)/|\\)?/(?=[^\W\d]|\.|[^\s/][^\n/]{0,80}/)"
    r"|(?!https?:)\w+://|(?:[A-Za-z]:|%\w+%|\.\.?)[\\/]|\\\\+(?=[\w?.])"
)
# What may stand right before a path: a break, a compiler's flag, an escape or a colour code.
_LEAD = (
    r"(?<![\w)\]/\\<.])|(?<![\w-])--?[A-Za-z]+?|\\[nrt]|\\x\w\w|\[[\d;]*[mK]|\.\.\."
    r"|<(?=/\w+/)|(?=/(?:home|Users)/)"
)
_NEXT_PATH = rf"\s(?:[\w-]+=|--?[A-Za-z]+?)?['\"`(\[<]*(?:{_ROOT})"
# A name may hold any character, so a path ends only with its last separator's word or file name.
_WHOLE_PATH = re.compile(r".*[/\\](?:[^.\s]*(?: [^.\s]+){1,3}\.\w+\b(?!\.\w)|\S*)")
_SEGMENT = r"[^\s'\"`,;:()\[\]{}<>]"


def _without_path(found: re.Match[str]) -> str:
    """`found` runs from a path's start to the next path or the end of the line."""
    lead, text = found.groups()
    whole = _WHOLE_PATH.match(text)
    path = (whole[0] if whole else text).rstrip("'\"`.,;:)]}>")
    return lead + _PATH + text[len(path) :]


_RULES = tuple(
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        # The cut in a long text may have taken the words that give a frame or a path away.
        (rf'(?m)^[^\n]*?({CUT})[^\n]*(?:\n[ \t|](?![ \t|]*File ")[^\n]*)*', r"\1"),
        # A frame of a Python traceback, with the deeper-indented lines that quote its code.
        (r'(?m)^([ \t|]*)File "[^\n]*", line \d+[^\n]*(?:\n\1[ \t]+(?!File ")[^\n]*)*\n?', ""),
        (r'File \\?"[^"\n]*", line \d+[^\n]*(?:\n[ \t]+[^\n]*)?', _PATH),
        (r"Traceback \(most recent call last\):\n?|(?m:^frame #\d+: [^\n]*\n?)", ""),
        # How FX quotes a line in printed code, and how the symbolic shapes' errors do.
        (r"# File: [^\n]*", f"# {_CODE}"),
        (r"(?m)^(Caused by: )?[^\n]*  # [^\n]*:\d+ in [^\n]*", rf"\1{_CODE}"),
        (rf"({_LEAD})((?:{_ROOT})(?:(?!{_NEXT_PATH}).)*)", _without_path),
        (rf"(['\"`]){_PATH}[^\n]{{0,255}}?\1(?!\w)", rf"\1{_PATH}\1"),
        (rf"(?<!{_SEGMENT}){_SEGMENT}+{_SUFFIX}(?![.\w]\w)(?::\d+)*", _PATH),
    )
)  # fmt: skip
_ONE_PATH = re.compile(rf"(?:{_ROOT}).*")
# A compile spec that is no text is kept in hex.
_PACKED = re.compile(r"0x((?:[0-9a-f]{2})+)")
_SUSPECT = re.compile(rf'[/\\]|File "|Traceback|# |frame #|{CUT}|{_SUFFIX}')


def without_source(recording: Recording) -> Recording:
    """A copy that shares nodes and graphs among its steps as `recording` does."""
    return Redaction().apply(recording)


class Redaction:
    """Visits every field by reflection, so that one added to the model is covered too."""

    def __init__(self) -> None:
        self._done: dict[int, tuple[Any, Any]] = {}
        """By id, each value with what became of it."""
        self._known: dict[str, str] = {}

    def apply(self, recording: Recording) -> Recording:
        """It may be given one part of a recording after another."""
        sources = _sources(recording)
        # A line of one word, such as `x` or `)`, would be found in any sentence.
        known = {line: _CODE for s in sources if re.search(r"\w[ (.\[]", line := s.code.strip())}
        known |= {source.file: _PATH for source in sources if len(source.file) > 3}
        longest_first = sorted((self._known | known).items(), key=lambda e: (-len(e[0]), e[0]))
        self._known = dict(longest_first)
        result: Recording = self.of(recording)
        return result

    def of(self, value: Any) -> Any:
        if value is None or isinstance(value, int | float | Ref):
            return value
        if id(value) not in self._done:
            self._done[id(value)] = value, self._redacted(value)
        return self._done[id(value)][1]

    def _redacted(self, value: Any) -> Any:
        if isinstance(value, str):
            text = _PATH if _ONE_PATH.fullmatch(value) else _without_paths(value)
            return value if text == value else type(value)(text)
        if isinstance(value, tuple):
            items = tuple(map(self.of, value))
            return value if all(a is b for a, b in zip(items, value, strict=True)) else items
        if isinstance(value, dict):
            return FrozenDict(
                (self.of(key), self._entry(key, item))
                for key, item in value.items()
                if isinstance(key, Ref) or isinstance(item, Graph) or not _SOURCE_KEY.search(key)
            )
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            names = (field.name for field in dataclasses.fields(value) if field.init)
            return type(value)(**{name: self._field(value, name) for name in names})
        return value

    def _entry(self, key: str, item: Any) -> Any:
        """A relative path can be told from other text only by the name of its key."""
        if item and type(item) is str and (_PATH_KEY.search(key) or _packs_a_path(item)):
            return _PATH
        return self.of(item)

    def _field(self, owner: Any, name: str) -> Any:
        value = getattr(owner, name)
        if isinstance(value, Source):
            return None
        if isinstance(owner, Failure) and name == "traceback":
            return ""
        if isinstance(owner, Lowered) and name == "compile_specs":
            return tuple((key, self._entry(key, item)) for key, item in value)
        if name in _KEPT or (name == "name" and isinstance(owner, Node)):
            return value
        if name == "nodes" and not isinstance(owner, Graph):
            return value
        if name in ("message", "reason", "detail"):
            return self._prose(value)
        return tuple(map(self._prose, value)) if name == "gaps" else self.of(value)

    def _prose(self, text: str) -> str:
        """A sentence may quote a node's line with nothing around it to give it away."""
        text = _without_paths(text)
        for known, replacement in self._known.items():
            text = text.replace(known, replacement)
        return text


def _without_paths(text: str) -> str:
    if _SUSPECT.search(text):
        for pattern, replacement in _RULES:
            text = pattern.sub(replacement, text)
    return text


def _packs_a_path(text: str) -> bool:
    packed = _PACKED.fullmatch(text)
    return bool(packed and re.search(rb"[/\\][\w .-]{2,}[/\\]", bytes.fromhex(packed[1])))


def _sources(recording: Recording) -> set[Source]:
    tops = {graph for step in recording.steps for graph in (step.before, step.after) if graph}
    graphs = {graph for top in tops for _, graph in top.graphs()}
    remarks = (remark for step in recording.steps for remark in step.remarks)
    holders: Iterable[Node | Remark] = chain(set().union(*(g.nodes for g in graphs)), remarks)
    return {each.source for each in holders if each.source}
