"""Finds the nodes that a log of ExecuTorch's runtime is about.

Each node of a `.pte` has keys, such as `input 0`, and each form of a line gives a key. The
offline page gets both as data, and widgets/src/offline/locate.ts matches them in the same way.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from graphscope.analysis.facts.loading import backend_called, operators
from graphscope.analysis.facts.results import Owner
from graphscope.analysis.operators import placeholders
from graphscope.model.pte import DELEGATE, KERNEL, WEIGHT, Instruction


class Form(NamedTuple):
    """A kind of line. The word and the pattern's groups, joined by spaces, are its key."""

    word: str
    pattern: str
    """Python and JavaScript must read it alike. A search box loses the line breaks of a log."""


_OPERATOR = r"(\w+::\w+(?:\.\w+)?)"
_EXACT = (
    Form("kernel", rf"KernelCall failed at instruction \d+:(\d+) in operator {_OPERATOR}"),
    Form("delegate", r"CALL_DELEGATE execute failed at instruction (\d+)"),
    Form("delegate", r"num delegates \d+ at instruction (\d+)"),
    Form("delegate", r"delegate scratch for chain \d+ instruction (\d+)"),
    Form("instruction", r"exceeded at chain \d+, instruction (\d+)"),
    Form("instruction", r"Null instruction at index (\d+)"),
    Form("operator", rf"kernel '{_OPERATOR}' not found"),
    Form("operator", rf"Missing operator: \[\d+\] {_OPERATOR}"),
    Form("backend", r"Backend (\w+) is not (?:registered|available)"),
    Form("backend", r"(?:Init failed|Failed to [a-z ]{1,20}) for backend (\w+)"),
    Form("input", r"Error (?:resizing tensor|\w+ tensor data) at input (\d+)"),
    Form("input", r"\bInput (\d+)(?: has | was expected |: n| of method | ?for method )"),
    Form("input", r"The (\d+)-th input of method"),
    Form("input", r"(?:Failed to set|Error setting|dimension order for) input (\d+)"),
    Form("input", r"(?:Failed to prepare input|metadata for input|input idx:) (\d+)"),
    Form("inputs", r"Invalid number of inputs provided|' takes \d+ inputs?, but got"),
    Form("output", r"Output \d+ is memory planned|set_output_data_ptr failed for output"),
    Form("output", r"Failed to set output for method|smaller than the largest output size"),
    Form("external", r"external_data_map is null"),
    Form("data", r"external tensor with fqn: (\S+)\.(?:\s|$)"),
    Form("data", r"Failed to (?:get|load) (?:constant data|metadata) for key (\S+)"),
    Form("data", r"Key (\S+) not found in named data maps"),
)
_BY_KERNEL = (
    Form("name", r"Unhandled dtype \w+ for (?:\w+::)?(\w+)"),
    Form("name", r"not selected for operator (?:\w+::)?(\w+)"),
    Form("name", r"\bop_(\w+)\.cpp:\d+"),
    Form("xnnpack", r"\bXNN(?:Executor|Compiler|PACKBackend)\.cpp:\d+"),
)
_VAGUE = (
    Form("operator", rf"\b{_OPERATOR}"),
    Form("lacking", r"don't have corresponding operator|load method \S+, error: 0x:?14\b"),
    Form("backends", r"load method \S+, error: 0x:?20\b"),
)
FORMS = (_EXACT, _BY_KERNEL, _VAGUE)
"""The first group with a line in the log answers. A kernel's own complaint fits all its calls,
but the next line names the instruction."""
METHOD = r"""\b[Mm]ethod ['"]?([^\s'",:]+)"""


class Subject(NamedTuple):
    """A node that a log may be about."""

    model: str | None
    method: str
    step: int
    path: str
    """In the step's `after`."""


class LogIndex:
    def __init__(self, owners: Iterable[Owner]) -> None:
        self.subjects: dict[str, list[Subject]] = defaultdict(list)
        """By key."""
        for owner in owners:
            for key, path in _keys(owner):
                if owner.result.graph.locate(path):
                    subject = Subject(owner.model, owner.method, owner.result.step.index, path)
                    self.subjects[key].append(subject)

    def locate(self, log: str) -> list[Subject]:
        """In the order of the log's lines. Most lines name no method, and so may fit several."""
        methods = set(re.findall(METHOD, log, re.ASCII))
        found: list[Subject] = []
        for key in _keys_in(log):
            subjects = self.subjects.get(key, [])
            found += [subject for subject in subjects if subject.method in methods] or subjects
        return list(dict.fromkeys(found))


def _keys_in(log: str) -> Sequence[str]:
    for forms in FORMS:
        mentions = []
        for word, pattern in forms:
            for match in re.finditer(pattern, log, re.ASCII):
                mentions.append((match.start(), " ".join((word, *match.groups()))))
        if mentions:
            return list(dict.fromkeys(key for _, key in sorted(mentions)))
    return ()


def _keys(owner: Owner) -> Iterator[tuple[str, str]]:
    """Each key, with the path of a node that has it."""
    if owner.plan is None:
        return
    for position, instruction in enumerate(owner.plan.instructions):
        for key in _instruction_keys(owner, position, instruction):
            yield key, instruction.path
    for row in operators(owner):
        if row.kind == KERNEL and row.library is None:
            yield from (("lacking", path) for path in row.nodes)
    for position, path in enumerate(_input_paths(owner)):
        yield f"input {position}", path
        yield "inputs", path
    yield "output", owner.plan.output
    yield from _data_keys(owner)


def _instruction_keys(owner: Owner, position: int, instruction: Instruction) -> Iterator[str]:
    yield f"instruction {position}"
    if instruction.kind == KERNEL:
        yield f"kernel {position} {instruction.operator}"
        yield f"operator {instruction.operator}"
        # The file of `aten::_softmax.out` is op_softmax.cpp.
        name = instruction.operator.rpartition("::")[2].partition(".")[0]
        yield from {f"name {name}", f"name {name.strip('_')}"}
    elif instruction.kind == DELEGATE:
        backend = backend_called(owner.result.graph, instruction)
        yield from (f"delegate {position}", f"backend {backend}", "backends")
        if backend == "XnnpackBackend":
            yield "xnnpack"


def _input_paths(owner: Owner) -> list[str]:
    if owner.plan and owner.plan.inputs is not None:
        return [demand.path for demand in owner.plan.inputs]
    return [owner.prefix + node.name for node in placeholders(owner.graph) if not node.constant]


def _data_keys(owner: Owner) -> Iterator[tuple[str, str]]:
    """A weight outside the program goes by its name, or in a delegate by a hash."""
    pte = owner.result.pte
    assert pte is not None
    external = {part.name for part in pte.parts if part.file}.union(pte.missing)
    for node in placeholders(owner.graph):
        if node.constant and node.constant.name in external:
            yield f"data {node.constant.name}", owner.prefix + node.name
            yield "external", owner.prefix + node.name
    code = (part for part in pte.parts if part.kind == DELEGATE)
    calls = {delegate: part.nodes for part in code for delegate in part.delegates}
    for part in pte.parts:
        if part.kind == WEIGHT and part.delegates:
            # A file that was opened does not show a delegate's weights, so its call stands in.
            callers = [path for delegate in part.delegates for path in calls.get(delegate, ())]
            for path in part.nodes or callers:
                if path.startswith(owner.prefix):
                    yield f"data {part.name}", path
