import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from graphscope.drawing.draw import draw, warm
from graphscope.drawing.layout import engine
from graphscope.drawing.layout.solver import forget_layouts
from graphscope.drawing.view import View
from tests.browser.lab import until
from tests.drawing.geometry import faults
from tests.drawing.graphs import graph, op, source, transformer

MODEL = transformer(8)
ALL = View(expand="all")


@pytest.fixture
def stalled():
    """The real worker, stopped so that it takes a request and never answers."""
    warm()
    forget_layouts()
    worker = engine.ENGINE.process
    worker.send_signal(signal.SIGSTOP)
    yield worker
    worker.kill()


def test_a_layout_past_its_limit_falls_back_with_a_notice(stalled, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(engine, "TIME_LIMIT", 0.2)
        picture = draw(MODEL, ALL)
    assert picture.notice == (
        "Graphviz ran past its limit of 0.2 s, so this is a plainer layout, in bands."
    )
    assert (len(picture.nodes), faults(picture)) == (60, [])
    assert stalled.poll() is not None
    assert draw(MODEL, ALL).notice is None


def test_a_worker_that_dies_at_work_gives_the_fallback(stalled):
    threading.Timer(0.3, stalled.kill).start()
    picture = draw(MODEL, ALL)
    assert picture.notice.startswith("The Graphviz process ended unexpectedly")
    assert faults(picture) == []


def test_a_worker_that_died_while_idle_is_replaced(stalled):
    stalled.kill()
    stalled.wait()
    assert draw(MODEL, ALL).notice is None


def test_a_worker_that_cannot_start_gives_the_fallback(monkeypatch, tmp_path):
    engine.ENGINE.stop()
    forget_layouts()
    monkeypatch.setattr(sys, "executable", str(tmp_path / "no-python"))
    warm()
    assert draw(MODEL, ALL).notice.startswith("The Graphviz process could not start")


def test_an_interrupt_ends_the_wait_and_the_next_picture_is_right(stalled):
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            draw(MODEL, ALL)
    finally:
        signal.signal(signal.SIGINT, previous)
    picture = draw(transformer(3), ALL)
    assert (picture.notice, faults(picture)) == (None, [])


def test_threads_get_their_own_pictures():
    models = [transformer(layers) for layers in range(1, 9)]
    expected = [draw(model, ALL) for model in models]
    forget_layouts()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda model: draw(model, ALL), models)) == expected


def test_like_layers_are_one_problem_for_graphviz(monkeypatch):
    asked = []
    solve = engine.ENGINE.solve

    def note_and_solve(sources, seconds):
        asked.extend(sources)
        return solve(sources, seconds)

    monkeypatch.setattr(engine.ENGINE, "solve", note_and_solve)
    forget_layouts()
    draw(transformer(32), ALL)
    assert 1 <= len(asked) <= 3
    assert not any("layers" in dot or "relu" in dot for dot in asked)
    asked.clear()
    draw(transformer(32), ALL)
    assert asked == []


def test_a_tile_too_large_for_graphviz_is_cut_into_bands():
    picture = draw(transformer(300), View(expand="all", stubs=False))
    assert (picture.notice, faults(picture)) == (None, [])


def test_hundreds_of_parallel_branches_are_drawn():
    branches = [op(f"b{index}", "relu", "x") for index in range(400)]
    wide = graph(source("x"), *branches, op("joined", "cat", *(branch.name for branch in branches)))
    picture = draw(wide, ALL)
    assert (len(picture.nodes), picture.notice) == (403, None)


@pytest.mark.slow
def test_drawing_imports_nothing_heavy():
    script = """
import sys
from graphscope.drawing.draw import to_svg
from graphscope.drawing.layout.engine import ENGINE
ENGINE.solve(["digraph{0->1}"], 60)
print({"torch", "graphviz", "pygraphviz", "networkx"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


START_WORKER = """
import os, sys
from graphscope.drawing.layout.engine import ENGINE
ENGINE.solve(["digraph{0->1}"], 60)
"""
REPORT = "print(ENGINE.process.pid, flush=True)\n"
WAIT = "sys.stdin.read()\n"
FORK = "if os.fork() == 0:\n    sys.stdin.read()\n    os._exit(0)\n"
# Several minutes of layouts.
WORK = """
edges = ";".join(f"{node // 2}->{node};{node // 3}->{node}" for node in range(1, 200))
ENGINE.solve(["digraph{%s}" % edges] * 5000, 600)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "script",
    [REPORT + WAIT, FORK + REPORT + WAIT, REPORT + WORK],
    ids=["idle", "with a forked child", "at work"],
)
def test_the_worker_ends_when_its_parent_is_killed(script):
    command = [sys.executable, "-c", START_WORKER + script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        worker = psutil.Process(int(parent.stdout.readline()))
        try:
            if WORK in script:
                idle = worker.cpu_times().user
                until(lambda: worker.cpu_times().user > idle + 0.5, "the layouts to begin")
            parent.kill()
            until(lambda: has_ended(worker), "the worker to end", patience=30)
        finally:
            parent.kill()
            if not has_ended(worker):
                worker.kill()


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
