"""The facts of a Fix, written out, so that its display is tested without a search or torch."""

from graphscope.analysis.facts.fixes import AccuracySearch, FixFacts, Score, SearchPoint

SEARCH = AccuracySearch(
    by_metric=False,
    target=20,
    before=Score(4.1, in_runtime=True),
    after=Score(24.3, in_runtime=True),
    layers=4,
    in_float=("layers.1", "<b>&$x$"),
    points=(
        SearchPoint(0, (), 0.0),
        SearchPoint(1, ("layers.1",), 8.0),
        SearchPoint(2, ("<b>&$x$",), 24.9),
    ),
)
WITH_A_SEARCH = FixFacts(
    topic="accuracy",
    message="Leaving <b>&$x$ in float helps. It was measured.",
    code='def names():\n    return ["```", "</pre>"]\n',
    steps=("DropIdleExpand",),
    accuracy=SEARCH,
)
