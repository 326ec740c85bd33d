"""A mutated file is refused cleanly, or else opens and can be used in every way."""

import json
import random
from xml.etree import ElementTree

import pytest

import graphscope as gs
from graphscope import formats
from tests.formats.samples import FIXTURES, every_field, members, write_zip

pytestmark = pytest.mark.slow

PINNED = FIXTURES / "torch-2.13.0-executorch-1.4.1"
ODD_VALUES = (None, True, 0, 1, -1, 2**70, 0.5, "", "x", "a/b", "<b>\x00\ud800", [], [[]], {})


@pytest.fixture(params=["sample", "block.pt2", "edge.pt2", "split.etrecord"])
def original(request, tmp_path):
    if request.param != "sample":
        return PINNED / request.param
    formats.save(every_field(), tmp_path / "sample.gscope")
    return tmp_path / "sample.gscope"


def _places(data):
    for key in data if isinstance(data, dict) else range(len(data)):
        yield data, key
        if isinstance(data[key], dict | list):
            yield from _places(data[key])


def with_json_mutated(files, rng):
    names = [name for name, data in files.items() if data[:1] in (b"{", b"[") and len(data) > 20]
    name = rng.choice(names)
    content = json.loads(files[name])
    places = list(_places(content))
    (owner, key), (other, other_key) = rng.choice(places), rng.choice(places)
    alike = [box[at] for box, at in places if type(box[at]) is type(owner[key])]
    how = rng.randrange(5)
    if how == 0:
        del owner[key]
    else:
        choices = (rng.choice(ODD_VALUES), other[other_key], rng.choice(alike), rng.choice(alike))
        owner[key] = json.loads(json.dumps(choices[how - 1]))
    return files | {name: json.dumps(content)}


def with_bytes_mutated(data, rng):
    data, at = bytearray(data), rng.randrange(len(data))
    if rng.random() < 0.2:
        del data[at : at + rng.choice([1, 50, len(data)])]
    else:
        data[at] = rng.randrange(256)
    return data


def opened_or_none(path):
    try:
        return gs.load(path)
    except gs.GraphscopeError as error:
        assert str(error).startswith(f"cannot open {path}: ")
        assert str(error).isprintable()
        return None


def size(snapshot):
    return len(snapshot.nodes) + sum(map(size, snapshot.subgraphs.values())) if snapshot else 0


def use(trace, folder, draw):
    for rows in (trace.findings, trace.delegates, trace.constants, trace.not_delegated):
        assert "<b>" not in rows._repr_html_()
    for step in trace.steps:
        if step.after:
            added, removed = len(step.diff.added), len(step.diff.removed)
            assert size(step.before) - removed + added == size(step.after)
            for node in step.after.nodes:
                assert all(node in user.inputs for user in node.users)
                repr((node.quant, trace.history(step, node)))
            assert step.after.to_text().replace("\n", "").isprintable()
        if draw:
            drawn = ElementTree.fromstring(step.diff.to_svg())
            assert drawn.tag.endswith("svg") and drawn.find(".//{*}b") is None
    if draw:
        trace.to_html(folder / "page.html")
    trace.save(folder / "again.gscope", source=False)
    assert len(gs.load(folder / "again.gscope").steps) == len(trace.steps)


def test_mutated_json(original, tmp_path):
    files, opened = members(original), 0
    for seed in range(150):
        path = write_zip(tmp_path / f"seed-{seed}", with_json_mutated(files, random.Random(seed)))
        if (trace := opened_or_none(path)) is not None:
            opened += 1
            use(trace, tmp_path, draw=opened % 10 == 0)
    assert 10 < opened < 140


def test_mutated_bytes(original, tmp_path):
    data, expected = original.read_bytes(), gs.load(original).steps[0].after.to_text()
    refused = 0
    for seed in range(150):
        path = tmp_path / f"seed-{seed}"
        path.write_bytes(with_bytes_mutated(data, random.Random(seed)))
        trace = opened_or_none(path)
        refused += trace is None
        assert trace is None or expected in [step.after.to_text() for step in trace.steps]
    assert refused > 30
