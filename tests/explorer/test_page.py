"""What the offline page holds, read without a browser."""

import gzip
import re
from base64 import b64decode

from graphscope.analysis.analysis import Analysis
from graphscope.explorer.content import Content
from graphscope.explorer.offline.page import page
from graphscope.model import Recording, Refusal, Step
from tests.drawing.graphs import graph, op, source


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
