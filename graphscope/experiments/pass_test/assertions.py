"""What a test asserts for each kind of fault. None of it depends on how the pass rewrites."""

from collections.abc import Callable
from dataclasses import dataclass, field

from graphscope.analysis.rules.discarded_result import DISCARDED_RESULT
from graphscope.analysis.rules.duplicate_constant import DUPLICATE_CONSTANT
from graphscope.analysis.rules.frozen_randomness import FROZEN_RANDOMNESS
from graphscope.analysis.rules.io_changed import IO_CHANGED
from graphscope.analysis.rules.lost_mutation import LOST_MUTATION
from graphscope.analysis.rules.pass_raised import PASS_RAISED
from graphscope.analysis.rules.quant_mismatch import QUANT_MISMATCH
from graphscope.analysis.rules.signature_mismatch import SIGNATURE_MISMATCH
from graphscope.analysis.rules.stale_tag import STALE_TAG
from graphscope.analysis.rules.stale_val import STALE_VAL
from graphscope.analysis.rules.values_changed import VALUES_CHANGED
from graphscope.experiments.pass_test.forms.inference import fake_mode, propagation
from graphscope.experiments.pass_test.forms.parts import Built
from graphscope.experiments.pass_test.header import Header, UnfitFormError, UnwritableError
from graphscope.experiments.pass_test.pass_lines import Returns
from graphscope.experiments.pass_test.small_graph import SmallGraph
from graphscope.experiments.pass_test.spelling import quoted
from graphscope.experiments.pass_test.wrapping import INDENT, WIDTH


@dataclass(frozen=True, slots=True)
class Setting:
    """What the lines of an assertion have to fit."""

    small: SmallGraph
    graph: Built
    header: Header
    returns: Returns
    reference: list[str]
    """The interpreter that runs the graph, if a plain call will not do."""
    tolerance: str
    """The keywords of `assert_close`."""

    def call(self, module: str) -> str:
        return f"Reference({module}).run(*inputs)" if self.reference else f"{module}(*inputs)"

    def require_program(self) -> None:
        if self.graph.module == "module":
            raise UnfitFormError("the graph is no part of a program")


@dataclass(frozen=True, slots=True)
class Lines:
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)
    definitions: list[list[str]] = field(default_factory=list)
    calls_the_module: bool = False


@dataclass(frozen=True, slots=True)
class Assertion:
    claim: str
    """It follows the pass's name in a sentence, and in the name of the test."""
    write: Callable[[Setting], Lines]
    compares_values: bool = False
    reads_the_result: bool = False
    """It looks at what the pass returned, and not at the graph alone."""
    may_raise: bool = False
    """Its lines also show the fault by an exception other than a failed assertion."""


def _runs(setting: Setting) -> Lines:
    return Lines(after=[f"{setting.graph.module}.graph.lint()"])


def _comparison(call: str, setting: Setting) -> list[str]:
    line = f"torch.testing.assert_close({call}, expected{setting.tolerance})"
    if len(2 * INDENT + line) <= WIDTH:
        return [line]
    return [f"actual = {call}", f"torch.testing.assert_close(actual, expected{setting.tolerance})"]


def _same_values(setting: Setting) -> Lines:
    call = setting.call(setting.graph.runnable)
    after = _comparison(call, setting)
    return Lines([f"expected = {call}"], after, [setting.reference], not setting.reference)


def _same_values_and_writes(setting: Setting) -> Lines:
    """The second call shows what the first has written where it should not."""
    small, graph = setting.small, setting.graph
    names = [graph.attributes[node] for node in small.written if node in graph.attributes]
    buffers = [f"module.get_buffer({quoted(name)})" for name in names]
    parts = [setting.call("module"), setting.call("module"), "inputs", *buffers]
    run = ["def run(module, inputs):"]
    if small.is_random:
        run.append("    torch.manual_seed(0)")
    run.append(f"    module, inputs = {setting.header.module('copy')}.deepcopy((module, inputs))")
    run.append(f"    return ({', '.join(parts)})")
    call = f"run({graph.runnable}, inputs)"
    return Lines([f"expected = {call}"], _comparison(call, setting), [setting.reference, run])


def _right_types(setting: Setting) -> Lines:
    if not setting.small.has_meta("val"):
        raise UnwritableError('the graph has no meta["val"]')
    types = [
        "def types(module):",
        '    values = {node.name: node.meta.get("val") for node in module.graph.nodes}',
        "    return {name: (x.shape, x.dtype) for name, x in values.items() if torch.is_tensor(x)}",
    ]
    mode = fake_mode(setting.header, allow_non_fake_inputs="True")
    after = [] if setting.graph.runnable == "module" else [f"module = {setting.graph.runnable}"]
    after += [
        "stated = types(module)",
        propagation(setting.header, "module", mode),
        "assert stated == {name: types(module).get(name) for name in stated}",
    ]
    return Lines([], after, [types])


def _same_outputs(setting: Setting) -> Lines:
    leaves = setting.header.member("torch.utils._pytree", "tree_leaves")
    results = f"{leaves}({setting.call(setting.graph.runnable)})"
    types = f"[(result.shape, result.dtype) for result in {results}]"
    after = [f"actual = {types}", "assert actual == expected"]
    return Lines([f"expected = {types}"], after, [setting.reference], not setting.reference)


def _same_stated_ends(setting: Setting) -> Lines:
    interface = [
        "def interface(graph):",
        '    ends = [*graph.find_nodes(op="placeholder"), *graph.output_node().all_input_nodes]',
        '    return [(node.meta["val"].shape, node.meta["val"].dtype) for node in ends]',
    ]
    call = f"interface({setting.graph.runnable}.graph)"
    return Lines([f"expected = {call}"], [f"assert {call} == expected"], [interface])


def _fits_signature(setting: Setting) -> Lines:
    setting.require_program()
    graph, program = "program.graph", "program"
    if setting.returns is Returns.RESULT_WITH_MODULE:
        graph = "result.graph_module.graph"
    elif setting.returns in (Returns.MODULE, Returns.PROGRAM):
        graph = "result.graph"
        program = "result" if setting.returns is Returns.PROGRAM else program
    elif setting.returns is Returns.RESULT_WITH_PROGRAM:
        graph, program = "result.exported_program.graph", "result.exported_program"
    after = [
        f"graph, signature = {graph}, {program}.graph_signature",
        'assert len(graph.find_nodes(op="placeholder")) == len(signature.input_specs)',
        "assert len(graph.output_node().args[0]) == len(signature.output_specs)",
    ]
    return Lines(after=after)


def _is_valid(setting: Setting) -> Lines:
    setting.require_program()
    return Lines(after=["program.validate()"])


def _stays_random(setting: Setting) -> Lines:
    leaves = setting.header.member("torch.utils._pytree", "tree_leaves")
    call = f"{leaves}({setting.graph.runnable}(*inputs))"
    return Lines(after=[f"assert not all(map(torch.equal, {call}, {call}))"], calls_the_module=True)


def _same_quant_args(setting: Setting) -> Lines:
    after = [
        f"for node in {setting.graph.module}.graph.nodes:",
        "    for user in node.users:",
        '        if ".quantize_per" in str(node.target) and ".dequantize_per" in str(user.target):',
        "            assert user.args[1:6] == node.args[1:6]",
    ]
    return Lines(after=after)


def _lifts_once(setting: Setting) -> Lines:
    setting.require_program()
    after = [
        "weights = {**program.state_dict, **program.constants}",
        "names = [spec.target for spec in program.graph_signature.input_specs if spec.target]",
        "assert len({weights[name].data_ptr() for name in names}) == len(names)",
    ]
    return Lines(after=after)


def _says_modified(setting: Setting) -> Lines:
    if setting.returns is not Returns.RESULT_WITH_MODULE:
        raise UnwritableError("the pass returns no PassResult")
    before = [f"before = [node.target for node in {setting.graph.module}.graph.nodes]"]
    after = [
        "actual = [node.target for node in result.graph_module.graph.nodes]",
        "assert result.modified or actual == before",
    ]
    return Lines(before, after)


def _has_no_tags(setting: Setting) -> Lines:
    nodes = f"{setting.graph.module}.graph.nodes"
    return Lines(after=[f'assert not any(node.meta.get("delegation_tag") for node in {nodes})'])


DOES_NOT_RAISE = Assertion("does not raise", _runs)
SAME_VALUES = Assertion("keeps the values", _same_values, compares_values=True, may_raise=True)
SAME_WRITES = Assertion(
    "keeps the values and writes", _same_values_and_writes, compares_values=True, may_raise=True
)
_RIGHT_TYPES = Assertion("leaves the right val", _right_types)
_ENDS = "keeps the inputs and outputs"
_SIGNATURE = "keeps the signature in step"

_BY_RULE: dict[str, tuple[Assertion, ...]] = {
    PASS_RAISED.name: (DOES_NOT_RAISE,),
    VALUES_CHANGED.name: (SAME_VALUES, SAME_WRITES),
    LOST_MUTATION.name: (SAME_WRITES,),
    STALE_VAL.name: (_RIGHT_TYPES,),
    IO_CHANGED.name: (
        Assertion(_ENDS, _same_outputs, may_raise=True),
        Assertion(_ENDS, _same_stated_ends),
    ),
    SIGNATURE_MISMATCH.name: (
        Assertion(_SIGNATURE, _fits_signature, reads_the_result=True),
        Assertion(_SIGNATURE, _is_valid, may_raise=True),
    ),
    FROZEN_RANDOMNESS.name: (Assertion("keeps the results random", _stays_random),),
    QUANT_MISMATCH.name: (Assertion("keeps the quant args alike", _same_quant_args), SAME_VALUES),
    DUPLICATE_CONSTANT.name: (Assertion("lifts each tensor once", _lifts_once),),
    DISCARDED_RESULT.name: (Assertion("says that it modified", _says_modified, False, True),),
    STALE_TAG.name: (Assertion("leaves no delegation tag", _has_no_tags),),
}


def assertions_for(rule: str | None, small: SmallGraph) -> list[Assertion]:
    """The most telling first. `rule` is None for a pass without a fault."""
    if rule is None:
        assertions: tuple[Assertion, ...] = (SAME_VALUES, _RIGHT_TYPES, DOES_NOT_RAISE)
    else:
        assertions = _BY_RULE.get(rule, ())
    if small.written or small.is_random:
        # A first call would change what the second one starts from.
        assertions = tuple(SAME_WRITES if one is SAME_VALUES else one for one in assertions)
    return list(dict.fromkeys(assertions))


CLAIMS = frozenset(one.claim for assertions in _BY_RULE.values() for one in assertions)
