import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from graphscope.drawing.draw import draw, warm
from graphscope.drawing.layout import engine
from graphscope.drawing.layout.solver import forget_layouts
from graphscope.drawing.view import View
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
    asked, solve = [], engine.ENGINE.solve
    monkeypatch.setattr(
        engine.ENGINE, "solve", lambda dots, limit: solve(asked.extend(dots) or dots, limit)
    )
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
    wide = graph(source("x"), *branches, op("joined", "cat", *(b.name for b in branches)))
    picture = draw(wide, ALL)
    assert (len(picture.nodes), picture.notice) == (403, None)


def test_drawing_needs_no_torch_and_its_worker_ends_with_its_parent():
    script = """
import os, sys
from graphscope.drawing.draw import to_svg
from graphscope.drawing.layout.engine import ENGINE
ENGINE.solve(["digraph{0->1}"], 60)
heavy = {"torch", "graphviz", "pygraphviz", "networkx"}
print(ENGINE.process.pid, heavy & set(sys.modules), flush=True)
os._exit(0)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    pid, imported = done.stdout.split(maxsplit=1)
    assert imported == "set()\n"
    for _ in range(300):
        if not is_running(pid):
            break
        time.sleep(0.1)
    assert not is_running(pid)


def is_running(pid):
    if os.path.isdir("/proc/self"):
        try:
            with open(f"/proc/{pid}/stat") as status:
                return status.read().rpartition(")")[2].split()[0] != "Z"
        except OSError:
            return False
    return subprocess.run(["ps", "-p", pid], capture_output=True).returncode == 0
