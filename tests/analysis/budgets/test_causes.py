"""The modules behind a change are few, and the repeats of a module are one."""

from graphscope.analysis.budgets.causes import costlier, places_in_words
from graphscope.analysis.budgets.costs import Place


def behind(before, after):
    before, after = ({Place(name): cost for name, cost in own.items()} for own in (before, after))
    return places_in_words(costlier(after, before))


def test_many_small_layers_outweigh_one_large_module():
    layers = {f"layers.{number}.mlp": 5 for number in range(32)}
    assert behind({}, layers | {"embed": 100, "head": 90, "norm": 1}) == (
        "layers.*.mlp ×32, embed and 1 more"
    )


def test_one_layer_that_grew_is_not_lost_among_its_repeats():
    before = {f"layers.{number}.mlp": 100 for number in range(32)}
    after = dict.fromkeys(before, 101) | {"layers.7.mlp": 400}
    assert behind(before, after) == "layers.7.mlp"


def test_nothing_is_behind_what_has_only_shrunk():
    assert behind({"head": 2}, {"head": 1}) is None
