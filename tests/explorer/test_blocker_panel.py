"""The explorer on an export that failed."""

import graphscope as gs
from tests.capture.frontends.test_failed_export import marked, refused_case
from tests.cases import exports
from tests.explorer.asking import ask, sections, text


def test_it_opens_on_the_node_with_the_lines_and_their_code_above_the_picture():
    trace = refused_case("branch_on_padding")
    needed, made = marked(exports, "branch_on_padding")
    explorer = gs.show(trace)
    assert (explorer.step, explorer.selected) == (0, "any_1")

    picture = ask(trace, "picture", step=0, mode="after", view={})
    blocker, advice = (text(spans) for _style, spans in picture["banners"])
    assert blocker.splitlines()[1:] == [
        f"needs it {needed} if is_padded:  # needed",
        f"made it {made} return padding, padding.any()  # made",
    ]
    assert advice.startswith("Advice: Compute with tensors")
    assert sections(picture["about"])["Blocker 1"][2] == ("made it", f"{made} in finder")
