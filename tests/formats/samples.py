"""A small recording that sets every field of the model, and ways to compare and edit files."""

import base64
import dataclasses
import gzip
import json
import math
import re
import zipfile
from array import array
from pathlib import Path

from graphscope import model as m
from graphscope.model import FrozenDict, Ref, Text, pte
from graphscope.model.backend import BackendFacts, QuantMeta
from graphscope.model.metric import Runs
from graphscope.model.step import PatternMatch

FIXTURES = Path(__file__).parent / "fixtures"
MATRIX = m.TensorType("f32", (2, "s0"), (1, 0))
AWKWARD = FrozenDict(
    numbers=(1, 1.0, True, 0, -0.0, False, None, 0.1, 10**30, -(2**53) - 1),
    not_finite=(math.nan, math.inf, -math.inf),
    strings=("x", Ref("x"), Text("x"), "", "\ud800", "модель\n\x1b[2J"),
    by_node=FrozenDict({Ref("x"): (), "weight": FrozenDict()}),
)
FOLDED = QuantMeta("by_node", "input", True, FrozenDict(zero_point=("zp",)), True)


def call(name, operator, /, *args, **fields):
    known = m.Operator(f"aten.{operator}", "edge", ("self", "other"))
    fields = {"operator": known, "type": MATRIX} | fields
    return m.Node(name, "call_function", f"aten.{operator}.default", args, **fields)


def output(*names):
    return m.Node("output", "output", "output", (tuple(map(Ref, names)),))


def every_field():
    x = m.Node("x", "placeholder", "x", type=MATRIX)
    table = m.Constant(
        "buffer", "table", MATRIX, 16, True, 7, "offset 4", 2, "ab12", (1.0, 2.5), ((1.0, 2.5),)
    )
    weight = m.Node("weight", "placeholder", "weight", constant=table)
    noise = call(
        "noise",
        "normal_",
        Ref("x"),
        kwargs=FrozenDict(std=Ref("weight")),
        operator=m.Operator(
            "aten.normal_", "aten", ("self",), ("self",), True, m.FrozenDict(std="1.0"), ("self",)
        ),
        type=m.TupleType((MATRIX, None, m.OtherType("int"))),
        meta=AWKWARD,
        quant_meta=(FOLDED,),
        tag="tag0",
        module=("block", "block.noise"),
        source=m.Source("/project/net.py", 12, "return x.normal_(std=self.table)"),
    )
    before = m.Graph(
        (x, weight, noise, output("noise")),
        ids=(1, 2, 3, 4),
        signature=m.Signature(
            (m.Spec("user_input", "x", largest=(2, None)), m.Spec("buffer", "weight", "table")),
            (m.Spec("user_output", "noise"),),
        ),
        partitions=FrozenDict(tag0=m.Partition(1, "Demo", m.Kernel("fused", "void f();", ("x",)))),
    )
    lowered = m.Lowered(
        "Demo", 64, (("target", "u55"),), FrozenDict(cycles=3), "tag0", 1, 0, 16, "00ff"
    )
    delegate = m.Graph(before.nodes, ids=(5, 6, 3, 7), lowered=lowered)
    attribute = m.Node("lowered_module_0", "get_attr", "lowered_module_0")
    run = call("run", "delegate", Ref("lowered_module_0"), Ref("x"))
    after = m.Graph(
        (x, attribute, run, output("run")),
        ids=(1, 9, 10, 4),
        subgraphs=FrozenDict(lowered_module_0=delegate),
    )
    failure = m.Failure(
        "RuntimeError", "it broke", m.Failure("KeyError", "'val'"), "noise", "Traceback"
    )
    source = m.Source("/project/net.py", 4, "if n > 4:")
    line = m.ModelLine(source, "block", "noise", "aten.rand")
    size = m.DynamicSize("x", 1, "length", 6, 2, 64, "x")
    blocker = m.Blocker("narrowed", line, (line,), "n > 4", size, "length <= 16", (size,))
    edit = m.Edit("check", "torch._check(n > 4)", source, "range")
    steps = (
        m.Step(
            0, "DemoPartitioner", "round", None, "forward", before, after, None, 0.25, program=0
        ),
        m.Step(
            1,
            "Demo",
            "preprocess",
            parent=0,
            before=before,
            after=before,
            error=failure,
            cpu_seconds=0.125,
            round=1,
            tag="tag0",
            delegate="lowered_module_0",
            refusals=(m.Refusal("noise", "random ops are not supported"),),
            verdicts=(m.Refusal("x", "nothing asked for it"),),
            remarks=(
                m.Remark(
                    "graph break",
                    "a print",
                    m.Source("net.py", 3, "print(x)"),
                    "Drop it.",
                    hints=("Drop it.",),
                    effect="It runs eagerly.",
                    dump="a print\n  Hint: Drop it.",
                ),
            ),
            first_version=0,
            gaps=("one hook had moved",),
            program=1,
            traits=("keeps_state", "a trait of a later release"),
            callee="demo.backend.Demo",
            source=m.Source("/project/net.py", 3, "def forward(self, x):"),
            blockers=(blocker,),
            patterns=(PatternMatch("fuse_attention", ("noise",)),),
        ),
    )
    parts = (
        pte.Part("weight", 16, "key"),
        pte.Part("weight", 16, "other", "a.ptd", ("x",), ("lowered_module_0",), 0),
    )
    arena = pte.Arena(1, 64, (pte.PlannedTensor("run", 16, 32, 1, 1),))
    instructions = (pte.Instruction("kernel", "run", "a::b", scratch=16, state=32),) * 2
    runs = FrozenDict(run=Runs((1.0, 2.0), ((2, 4),), wrapped=True, others=1))
    kernels = (pte.KernelNeed("a::b", "a_lib", ("f32",)),)
    inputs = (pte.Input("x", "f32", (2, 4), (1, 0), True, "3"),)
    plan = pte.Plan("forward", "output", instructions, (arena,), ((2, 4),), kernels, inputs)
    return m.Recording(
        steps,
        lineage={10: (3, 2), 5: (1,), 9: ()},
        checks=(
            m.Check(0, "values", "differs", "by much", ("run",), math.nan, math.inf, True),
            m.Check(0, "runtime", "differs", "refused", first="run", refused=True),
            m.Check(0, "runtime", "not checked", part="a method", said="no", difference="by 3"),
            m.Check(0, "values", "same", method="decode", inputs="the example"),
            m.Check(1, "final", "differs", node_detail="x is even", since=0, cause="guard"),
            m.Check(1, "final", "same", in_pytorch=True, example_sqnr=3.8),
            m.Check(0, "types", "same", outputs=(MATRIX, None)),
        ),
        model="Net",
        metrics=(
            m.Metric(
                "sqnr", "dB", 0, FrozenDict(run=math.inf), FrozenDict(run="a"), "host", runs, 1e6
            ),
        ),
        ptes=(m.Pte(0, parts, (plan,), ("bias",), "1.4.1", ("a::b",)),),
        retries=(m.Retry(1, (blocker,), "it took too long", "ValueError", (edit,), 7, "no fix"),),
        accuracies=(
            m.Accuracy(
                0,
                4.5,
                (m.Layer(("run",), 4.5, 5.0, "It clips.", 3.0, 40.0, 1),),
                "no",
                "2 batches",
                1,
            ),
        ),
        backends=(BackendFacts(("Demo",), ("bad type",), (FOLDED,), ("a::",), ("a.nop",), True),),
        rule_packages=("demo",),
        crashed=True,
        interrupted=True,
        incomplete=True,
        redacted=True,
        internal_errors=("one hook had moved",),
        versions=FrozenDict(torch="2.13.0"),
        gaps=("another thread was not recorded",),
        summary=m.Summary(
            (m.Counts(2, 1, 3, 4), m.Counts()),
            (
                m.Finding(
                    "pass-raised",
                    "error",
                    1,
                    ("noise",),
                    "Demo raised.",
                    (source,),
                    "Mend it.",
                    True,
                ),
            ),
            ("a rule failed",),
            ("demo:no_noise",),
        ),
        programs=(m.Program(model="Net"), m.Program((m.Parent(0, 0, "forward"),))),
    )


def one_step(*nodes, **fields):
    return m.Recording((m.Step(0, "edit", "pass", after=m.Graph(nodes), **fields),))


def described(value, seen=None):
    """Plain data that is equal just when two recordings are, in types and in sharing too."""
    seen = {} if seen is None else seen
    if isinstance(value, m.Node | m.Graph):
        if id(value) in seen:
            return "the same as", seen[id(value)]
        seen[id(value)] = len(seen)
    if dataclasses.is_dataclass(value):
        fields = dataclasses.fields(value)
        return {field.name: described(getattr(value, field.name), seen) for field in fields}
    if isinstance(value, tuple | array | range | list):
        return [described(item, seen) for item in value]
    if hasattr(value, "items"):
        return [(described(key), described(item, seen)) for key, item in value.items()]
    return type(value).__name__, repr(value)


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_zip(path, files, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return path


def edited(path, name, edit):
    """Rewrites the file after `edit` has changed one member's JSON in place."""
    files = members(path)
    content = json.loads(files[name])
    edit(content)
    return write_zip(path, files | {name: json.dumps(content)})


def text_of_page(path):
    """All that an offline page holds, apart from graphscope's own script."""
    page = path.read_text()
    blocks = re.findall(r'type="application/gzip"[^>]*>([^<]*)', page)
    unpacked = [gzip.decompress(base64.b64decode(block)).decode() for block in blocks]
    assert unpacked
    return "".join((page.partition("<script")[0], *map(with_its_numbers, unpacked)))


def with_its_numbers(block):
    """A pool stores its records apart from their numbers, even those in a path."""
    pool = json.loads(block)
    if not isinstance(pool, dict) or "templates" not in pool:
        return block
    stream, last_numbers, records = iter(pool["stream"]), {}, []
    for template in stream:
        first, *pieces = pool["templates"][template].split("\n")
        last = last_numbers.get(template, [0] * len(pieces))
        numbers = last_numbers[template] = [number + next(stream) for number in last]
        rest = (f"{number}{piece}" for number, piece in zip(numbers, pieces, strict=True))
        records.append("".join((first, *rest)))
    return "\n".join(records)
