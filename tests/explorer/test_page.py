"""What the offline page holds, read without a browser."""

import gzip
import io
import os
import re
import sys
import time
from base64 import b64decode
from random import Random

import pytest

from graphscope.analysis.analysis import Analysis
from graphscope.capture.steps import progress
from graphscope.explorer.content import Content
from graphscope.explorer.offline import page as page_module
from graphscope.explorer.offline.meanwhile import meanwhile
from graphscope.explorer.offline.page import page
from graphscope.explorer.offline.shortcut import Shortcut
from graphscope.model import Recording, Refusal, Step
from tests.browser.examples import retargeted
from tests.drawing.graphs import edited, graph, op, random_graph, source


def block(html, name):
    packed = re.search(f'id="{name}">([^<]*)<', html).group(1)
    return gzip.decompress(b64decode(packed)).decode()


def test_a_verdict_is_kept_though_an_earlier_step_showed_the_same_graph():
    shared = graph(source("x"), op("act", "relu", "x"))
    verdicts = (Refusal("act", "its support check said no"),)
    steps = (
        Step(0, "export", "stage", after=shared),
        Step(1, "Partitioner", "tagging", before=shared, after=shared, verdicts=verdicts),
    )
    html = page(Content(Analysis(Recording(steps=steps))))
    assert "its support check said no" in block(html, "rows")


def random_edits():
    """Each graph has the names of the one before, on other nodes."""
    steps = []
    for index in range(4):
        random = Random(index)
        before = random_graph(random, 60)
        steps.append(Step(index, "edit", "pass", before=before, after=edited(before, random)))
    return Content(Analysis(Recording(steps=tuple(steps))))


def blocks(html):
    return {name: block(html, name) for name in re.findall(r'gzip" id="(\w+)"', html)}


def differing_blocks(html, other_html):
    """A failure names the blocks, which are too long to print."""
    others = blocks(other_html)
    return [name for name, text in blocks(html).items() if text != others[name]]


def the_long_way(content, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Shortcut, "take", lambda self, key, *arguments: self._work(*arguments))
        return page(content)


def test_the_shortcuts_give_what_the_long_way_gives_for_random_graphs(monkeypatch):
    content = random_edits()
    assert differing_blocks(page(content), the_long_way(content, monkeypatch)) == []


@pytest.mark.parametrize(
    "case",
    ["backend_xnnpack", "arm_div_faulty", "multi_method", "stale_tag_in_branch", "torch_only"],
)
def test_the_shortcuts_give_what_the_long_way_gives(saved, case, monkeypatch):
    content = saved(case)._content()
    assert differing_blocks(page(content), the_long_way(content, monkeypatch)) == []


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 1}, raising=False)


def test_a_second_core_writes_the_same_page(monkeypatch, two_cores):
    on_one_core = page(random_edits())
    monkeypatch.setattr(page_module, "_WORTH_A_SECOND_CORE", 0)
    assert page(random_edits()) == on_one_core


def test_work_meanwhile_is_done_by_a_child_that_is_gone_afterwards(two_cores):
    with meanwhile(os.getpid) as result:
        time.sleep(1)
        worker = result()
    if sys.platform == "linux":
        assert worker != os.getpid()
        with pytest.raises(ProcessLookupError):
            os.kill(worker, 0)


@pytest.mark.parametrize("trouble", [lambda: os._exit(1), lambda: time.sleep(600), lambda: 1 / 0])
def test_the_parent_does_the_work_of_a_child_that_dies_hangs_or_raises(two_cores, trouble):
    parent = os.getpid()

    def work():
        return "done" if os.getpid() == parent else trouble()

    with meanwhile(work) as result:
        assert result() == "done"


@pytest.mark.parametrize(("quiet_seconds", "has_bar"), [(0, True), (600, False)])
def test_a_terminal_shows_a_bar_once_writing_takes_long(
    quiet_seconds, has_bar, monkeypatch, tmp_path
):
    trace = retargeted()
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setattr(progress, "QUIET_SECONDS", quiet_seconds)
    trace.to_html(tmp_path / "run.html")
    assert ("graphscope: 100% |" in terminal.getvalue()) == has_bar
