"""`source=False` leaves no source line, file path or traceback, and everything else."""

import dataclasses
import itertools

import pytest

import graphscope as gs
from graphscope import formats
from graphscope.model import Failure, FrozenDict, Graph, Lowered, Recording, Step, Text, spec_text
from graphscope.model.text import shortened
from tests.formats.samples import FIXTURES, call, described, every_field, members, one_step

NOISE = call("noise", "normal_", source=every_field().steps[0].before.nodes[2].source)


def in_a_message(text):
    recording = one_step(NOISE, error=Failure("Error", text))
    return formats.without_source(recording).steps[0].error.message


@pytest.mark.parametrize(
    ("text", "left"),
    [
        (
            'bad\nOriginal traceback:\n  File "/a b/net.py", line 3, in forward\n    y = f(x)\n'
            '        ^^^^\n  File "<string>", line 1, in f\nUse tlparse',
            "bad\nOriginal traceback:\nUse tlparse",
        ),
        ('at\nFile "net.py", line 3, in forward\n    return secret', "at\n"),
        ("# File: /src/net.py:3 in forward, code: y = secret(x)\nadd = 1", "# <source>\nadd = 1"),
        (
            "Caused by: if secret > 0:  # src/net.py:3 in forward (x.py:1 in y)",
            "Caused by: <source>",
        ),
        ("No such file: '/data/my models/w.bin'", "No such file: '<path>'"),
        ("see /opt/my work/vela.ini for more", "see <path> for more"),
        (r"cannot read C:\Users\me\My Files\net.onnx today", "cannot read <path> today"),
        ("wrote ~/out/a.tosa, ./b and ../c/d", "wrote <path>, <path> and <path>"),
        ("from /2024/runs and --config=/etc/vela", "from <path> and --config=<path>"),
        (
            "check failed at kernels/op_add.cpp:41 (models/net.py)",
            "check failed at <path> (<path>)",
        ),
        ("made by `return x.normal_(std=self.table)`.", "made by `<source>`."),
    ],
)
def test_source_is_taken_out_of_a_message(text, left):
    assert in_a_message(text) == left


FOLDERS = [
    "qq", "qq (1)", "12:30 qq", "[qq]", "{qq}", "qq,qq;qq", "o'qq", "qqs' qq", 'qq "qq"', "<qq>",
    "OneDrive - qq", "qq qq qq qq qq qq", "Dr. qq", "v1.2 qq", "qq-", "qq=qq", "@qq", "папка qq",
]  # fmt: skip
ROOTS = [
    "/", "/qq/", "//qq/", "~/", "~qq/", "../", "$QQ/", "${QQ}/", "file:///", "s3://qq/", "C:/",
    "C:\\", "\\\\qq\\", "\\\\?\\C:\\", "%QQ%\\", "..\\",
]  # fmt: skip
LEADS = [
    "", "in ", "-I", "gcc -isystem", "-Wl,-rpath,", "--sysroot=", "@", "2>", "(", "host:", "so...",
    "\x1b[31m", "line\\n", "b'\\x00", "'", '"',
]  # fmt: skip


@pytest.mark.parametrize("root", ROOTS)
def test_no_part_of_a_path_is_left_whatever_it_holds_and_follows(root):
    separator = root[-1]
    for lead, folder in itertools.product(LEADS, FOLDERS):
        text = f"{lead}{root}{folder}{separator}qq{separator}my qq.bin is gone"
        start, _, end = in_a_message(text).partition("<path>")
        assert (start, end) == (lead[: len(start)], " is gone"), text


def test_a_path_is_taken_out_of_every_place_that_holds_text():
    path = "/qq/my qq"
    meta = FrozenDict({path: (Text(f"PosixPath('{path}')"), FrozenDict(at=path))})
    node = call("a", "load", path, kwargs=FrozenDict(to=path), meta=meta)
    packed = b"\0\xff/qq/lib.so\0"
    specs = (("options", spec_text(packed)), ("level", spec_text(b"\0\3")))
    graph = Graph((node,), lowered=Lowered("Qnn", 1, specs, info=(path,)))
    recording = Recording((Step(0, f"load {path}.pt", "pass", after=graph),), gaps=(f"{path}/x",))
    left = formats.without_source(recording)
    assert "qq" not in repr(described(left))
    assert left.steps[0].after.lowered.compile_specs == (("options", "<path>"), ("level", "0x0003"))


@pytest.mark.parametrize(
    "text",
    [
        "forward/lowered_module_0/aten_add_tensor reads submodule_1/x",
        "expected (s0 + 1)//2 or s0/2, got 3 / 4; input/output differ",
        "layers.0.c and transformer.h.0.attn call aten.mm.default and aten.mm",
        "see https://pytorch.org/docs/stable/export.html",
    ],
)
def test_what_only_looks_like_a_path_stays(text):
    assert in_a_message(text) == text


def test_no_cut_in_a_long_message_lets_source_through():
    frame = '  File "/qq/qq qq/qq.py", line 33, in qq\n    return qq(\n        qq)\n    ^^^^^^\n'
    message = f"modes differ:\n{frame * 4}see /qq/qq/qq\nif qq:  # qq.py:3 in qq\n{frame}the end"
    for most in range(32, len(message)):
        left = in_a_message(shortened(message, most))
        assert "q" not in left, left
        assert left.startswith("modes differ:")
        assert left.endswith("the end")


def test_meta_and_compile_specs_lose_their_paths():
    meta = FrozenDict(
        stack_trace="anything", custom=FrozenDict(dump_dir="out", notes=("/var/x/y", 3)), seq_nr=4
    )
    recording = one_step(call("relu", "relu", meta=meta))
    specs = (("debug_artifact_path", "dumps"), ("flags", "--config=/etc/vela.ini -O"))
    graph = dataclasses.replace(recording.steps[0].after, lowered=Lowered("Arm", 1, specs))
    step = dataclasses.replace(recording.steps[0], after=graph)
    left = formats.without_source(dataclasses.replace(recording, steps=(step,))).steps[0].after
    assert left.nodes[0].meta == {
        "custom": {"dump_dir": "<path>", "notes": ("<path>", 3)},
        "seq_nr": 4,
    }
    assert left.lowered.compile_specs == (
        ("debug_artifact_path", "<path>"),
        ("flags", "--config=<path> -O"),
    )


def test_nothing_else_is_lost_and_sharing_is_kept():
    expected = described(every_field())
    expected["steps"][0]["before"]["nodes"][2]["source"] = described(None)
    expected["steps"][1]["error"]["traceback"] = described("")
    expected["steps"][1]["remarks"][0]["source"] = described(None)
    assert described(formats.without_source(every_field())) == expected


def text_of(path):
    return b"".join(members(path).values()).decode()


@pytest.mark.parametrize("case", ["schema_pass_faulty", "stale_tag_faulty"])
@pytest.mark.slow
def test_a_recorded_failure_is_saved_without_source(case, recorded, tmp_path):
    trace, _ = recorded(case)
    trace.save(tmp_path / "with")
    trace.save(tmp_path / "without", source=False)
    secrets = [str(FIXTURES.parents[1]), "lowerings.py", "site-packages", "return "]
    assert [secret for secret in secrets if secret in text_of(tmp_path / "with")] == secrets
    assert [secret for secret in secrets if secret in text_of(tmp_path / "without")] == []
    opened = gs.load(tmp_path / "without")
    assert [(f.rule, f.step.index, f.nodes) for f in opened.findings] == [
        (f.rule, f.step.index, f.nodes) for f in trace.findings
    ]
    assert gs.compare(trace, opened).first_difference is None
