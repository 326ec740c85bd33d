"""A file that cannot be opened is refused with its name and the cause."""

import json
import pickle
import shutil
import struct
import sys
import tracemalloc
import zipfile

import pytest
import torch

from graphscope import GraphscopeError, formats
from graphscope.model import Recording, Step
from tests.formats.samples import FIXTURES, edited, every_field, members, write_zip

PINNED = FIXTURES / "torch-2.13.0-executorch-1.4.1"


@pytest.fixture
def path(tmp_path):
    formats.save(every_field(), tmp_path / "run.gscope")
    return tmp_path / "run.gscope"


def cause(path):
    with pytest.raises(GraphscopeError) as raised:
        formats.load(path)
    name, _, message = str(raised.value).partition(": ")
    assert name == f"cannot open {path}"
    assert message.isprintable()
    return message


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "it is empty"),
        (b"name,op\nx,placeholder\n", "it is not a zip file"),
        (b"\x3c\0\0\0ET12eh00", "it is cut short or damaged: its header ends at byte 32"),
        (b"\x10\0\0\0BP08\0\0\0\0", "a bundled program (.bpte); open the .pte"),
        ('{"format":"graphscope journal"}'.encode("utf-16"), "UTF-16"),
        (struct.pack("<Q", 2) + b"{}", "a safetensors file"),
        (pickle.dumps({"weight": [1.0]}), "a pickle, and graphscope never unpickles"),
        (b"<!DOCTYPE html><html>", "an HTML page; open it in a browser"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_a_foreign_file_is_told_apart(content, words, path):
    path.write_bytes(content)
    assert words in cause(path)


@pytest.mark.parametrize("zipped", [True, False])
def test_a_state_dict_is_told_apart(zipped, path):
    torch.save(torch.nn.Linear(2, 2).state_dict(), path, _use_new_zipfile_serialization=zipped)
    assert cause(path).startswith("it is a state dict")
    assert cause(path).endswith("save it with torch.export.save")


@pytest.mark.filterwarnings("ignore")
def test_torchscript_is_told_apart(path):
    torch.jit.save(torch.jit.trace(torch.nn.ReLU(), torch.ones(1)), path)
    assert cause(path).startswith("it is a TorchScript archive")


def test_what_is_no_file_is_named(path):
    assert cause(path.with_name("other")) == "no such file or directory"
    assert cause(path.parent).startswith("it is a folder")
    shutil.unpack_archive(path, path.parent / "run", "zip")
    assert cause(path.parent / "run").endswith("zip the folder and open the zip")


def test_a_zip_around_a_trace_says_to_unzip_it(path):
    artifact = write_zip(path.with_name("artifact.zip"), {"run.gscope": path.read_bytes()})
    assert cause(artifact) == "it is a zip around 'run.gscope'; unzip it and open that file"


def test_a_truncated_file(path):
    path.write_bytes(path.read_bytes()[:-40])
    assert cause(path) == "it is a truncated or damaged zip; copy or download it again"


def test_a_missing_member(path):
    write_zip(path, {name: data for name, data in members(path).items() if name != "graphs.json"})
    assert cause(path) == "it is damaged: 'graphs.json' is missing"


def test_a_newer_version_says_to_upgrade(path):
    edited(path, "graphscope.json", lambda manifest: manifest.update(version=2))
    assert cause(path) == (
        "it is in format version 2, newer than version 1, which this graphscope reads; "
        "upgrade graphscope-fx"
    )


def _read_instead(name):
    def edit(tables):
        tables["values"][tables["values"].index(["ref", "weight"])] = ["ref", name]

    return edit


def _split_off(**fields):
    return lambda recording: recording["programs"][1]["parents"][0].update(fields)


def _rename(tables):
    tables["values"][tables["values"].index("weight")] = "x"


@pytest.mark.parametrize(
    ("member", "edit", "words"),
    [
        (
            "tables.json",
            _read_instead("gone\x1b"),
            r"'noise' reads 'gone\x1b', which does not exist",
        ),
        (
            "tables.json",
            _read_instead("output"),
            "reads 'output', which is not before it (a cycle)",
        ),
        ("tables.json", _rename, "graph 0: two nodes are named 'x'"),
        ("tables.json", lambda t: t["values"].insert(0, ["tuple", 0]), "value 0 is not defined"),
        ("graphs.json", lambda g: g[0].update(subgraphs=[["a", 0]]), "graph 0 is not defined"),
        ("graphs.json", lambda g: g[0].update(nodes=[-1]), "node -1 is not defined"),
        ("graphs.json", lambda g: g[0].update(ids=[1]), "it has 4 nodes but 1 ids"),
        ("graphs.json", lambda g: g[1]["lowered"].update(round_step=9), "there is no step 9"),
        ("nodes.json", lambda n: n.update(args=n["name"]), "'x' cannot be a node's args"),
        ("recording.json", lambda r: r["steps"][0].update(parent=1), "no earlier step 1"),
        (
            "recording.json",
            lambda r: r["steps"][1].update(program=2),
            "step 1: there is no program",
        ),
        ("recording.json", lambda r: r["steps"][1].update(program=-1), "there is no program -1"),
        ("recording.json", lambda r: r.pop("programs"), "step 0: there is no program 0"),
        ("recording.json", _split_off(program=1), "program 1: there is no earlier program 1"),
        ("recording.json", _split_off(step=2), "program 1: there is no step 2"),
        ("recording.json", lambda r: r["steps"][0].update(after=99), "graph 99 is not defined"),
        ("recording.json", lambda r: r["steps"][1].update(name=7), "name: expected a string"),
        ("recording.json", lambda r: r["summary"]["findings"][0].update(step=2), "no step 2"),
    ],
)
def test_damage_is_located(member, edit, words, path):
    assert words in cause(edited(path, member, edit))


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda p: p["graph_module"]["graph"]["nodes"].reverse(), "a cycle"),
        (lambda p: p["graph_module"]["graph"]["nodes"].pop(), "a dangling reference"),
        (lambda p: p["graph_module"].pop("graph"), "model.json': 'graph' is missing"),
        (lambda p: p["schema_version"].update(major=99), "upgrade graphscope-fx"),
    ],
)
def test_damage_in_a_pt2_is_named(edit, words, path):
    shutil.copy(PINNED / "block.pt2", path)
    assert words in cause(edited(path, "block/models/model.json", edit))


def test_a_pt2_that_torch_did_not_finish(path):
    files = members(PINNED / "block.pt2")
    write_zip(path, {name: data for name, data in files.items() if "/models/" not in name})
    assert "torch.export.save failed while writing it" in cause(path)


def test_pickles_in_an_etrecord_are_never_read(path):
    files = members(PINNED / "split.etrecord")
    pickles = [name for name in files if name.endswith(("_dict", "_constants", "_inputs"))]
    write_zip(path, files | dict.fromkeys(pickles, b"not a pickle"))
    assert len(pickles) == 6
    assert len(formats.load(path).steps) == 3


def _claim_size(path, name, size):
    """Edits the unpacked size in the zip's directory, which is the one that readers go by."""
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.rindex(name.encode()) - 22, size)
    path.write_bytes(data)


def peak_of(refusal):
    tracemalloc.start()
    try:
        return refusal(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("claimed", "words"),
    [(2**31, "past the limit of 250,000,000 bytes of unpacked JSON"), (100, "cannot be unpacked")],
)
def test_a_zip_bomb_is_not_unpacked_whatever_size_it_claims(claimed, words, path):
    write_zip(path, members(path) | {"tables.json": b" " * 30_000_000})
    _claim_size(path, "tables.json", claimed)
    message, peak = peak_of(lambda: cause(path))
    assert words in message
    assert peak < 5_000_000


def test_a_compression_method_that_cannot_be_bounded_is_refused(path):
    assert "zip it again with deflate" in cause(write_zip(path, members(path), zipfile.ZIP_BZIP2))


@pytest.mark.parametrize(
    ("member", "item", "count", "words"),
    [
        ("nodes.json", b"1,", 25_000_000, "2,000,000 distinct nodes"),
        ("graphs.json", b"[],", 7_000_000, "6,000,000 JSON arrays and objects"),
    ],
)
def test_too_much_is_refused_before_it_is_parsed(member, item, count, words, path):
    write_zip(path, members(path) | {member: b"[" + item * count + b"0]"}, zipfile.ZIP_STORED)
    message, peak = peak_of(lambda: cause(path))
    assert words in message
    assert peak < 70_000_000


def test_deep_json_is_refused_even_under_a_raised_recursion_limit(path):
    deep = b'["]]]\\"]", ' * 200_000 + b"0" + b"]" * 200_000
    write_zip(path, members(path) | {"graphs.json": deep})
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(10**6)
    try:
        assert cause(path) == "it is past the limit of 200 levels of nesting in JSON"
    finally:
        sys.setrecursionlimit(limit)


@pytest.mark.parametrize(
    ("copies", "words"), [(10, "16,000,000 characters in one value"), (1, "100 levels of nesting")]
)
def test_a_value_that_sharing_blows_up(copies, words, path):
    def edit(tables):
        last = len(tables["values"]) - 1
        tables["values"] += [["tuple", *[last + level] * copies] for level in range(200)]

    assert words in cause(edited(path, "tables.json", edit))


def test_subgraphs_that_sharing_blows_up(path):
    def edit(graphs):
        for last in range(len(graphs) - 1, 40):
            graphs.append({"nodes": [], "subgraphs": [["left", last], ["right", last]]})

    assert "500,000 nodes in one graph with its" in cause(edited(path, "graphs.json", edit))


def test_steps_nested_too_deeply(path):
    def nest(recording):
        for step in recording["steps"][1:]:
            step["parent"] = step["index"] - 1

    formats.save(Recording(tuple(Step(n, "again", "pass") for n in range(101))), path)
    assert "100 levels of nesting" in cause(edited(path, "recording.json", nest))


def test_a_pt2_of_too_many_nodes(path):
    nodes = json.dumps({"graph_module": {"graph": {"nodes": [{"target": "f"}] * 510_000}}})
    write_zip(path, {"m/archive_format": "pt2", "m/models/model.json": nodes}, zipfile.ZIP_STORED)
    assert "500,000 nodes in one graph" in cause(path)


def test_too_many_steps(path):
    steps = b'{"steps":[' + b'{"index":0},' * 210_000 + b"0]}"
    write_zip(path, members(path) | {"recording.json": steps})
    assert cause(path) == "it is past the limit of 200,000 steps"


def test_too_many_entries_are_refused_before_they_are_listed(path):
    write_zip(path, members(path) | {f"{n:060000}": b"" for n in range(150)})
    assert "8,000,000 bytes in the zip's list of entries" in cause(path)
