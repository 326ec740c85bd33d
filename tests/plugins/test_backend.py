"""`gs.Backend` takes what an author would write, and says what is wrong with the rest."""

import re

import pytest

import graphscope as gs
from graphscope.plugins.blob import check_contents


class Support:
    def refuse(self, node, reason):
        pass


def test_a_list_a_tuple_and_one_value_alone_are_the_same():
    records = [gs.Backend(ids=ids, quant_meta=ids) for ids in (["Npu"], ("Npu",), {"Npu"}, "Npu")]
    assert records == [gs.Backend(("Npu",), quant_meta=[gs.QuantMeta("Npu")])] * 4


def test_a_refusal_hook_is_a_method_or_its_path():
    hooks = [Support.refuse, f"{__name__}:Support.refuse", [__name__, "Support.refuse"]]
    assert gs.Backend(refusal_hooks=hooks).refusal_hooks == ((__name__, "Support.refuse"),) * 3


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"ids": [3]}, "a Backend's ids has 3, but takes a list of strings"),
        ({"operators": ""}, "a Backend's operators has ''"),
        ({"meaningful_meta": {"gain": "role"}}, "a Backend's meaningful_meta has {'gain'"),
        ({"pass_traits": ["a.B"]}, "pass_traits has ['a.B'], but takes a dict"),
        ({"pass_traits": {"MyPass": "quantizes"}}, "pass_traits has 'MyPass', but takes a pass's"),
        ({"pass_traits": {Support: ["fast"]}}, "no trait named 'fast'; use traces, exports"),
        ({"refusal_hooks": ["a.B.refuse"]}, "their paths as 'module:Class.method'"),
        ({"keeps_refusals_at": {"a": "why"}}, "takes a gs.ReasonTable for each module"),
        ({"quant_meta": gs.QuantMeta("q", "in")}, "takes 'input' or 'output' as a side"),
        ({"quant_meta": gs.QuantMeta("q", names={"zp": "zero_point"})}, "has 'zp', but takes"),
        ({"weight_key": "("}, "weight_key has '(', but takes a regular expression"),
        ({"read_blob": "read"}, "read_blob has 'read', but takes a function"),
        ({"counts_ticks": "yes"}, "counts_ticks has 'yes', but takes True or False"),
    ],
)
def test_a_wrong_value_names_its_field(fields, said):
    with pytest.raises(gs.GraphscopeError, match=re.escape(said)):
        gs.Backend(**fields)


def test_a_wrong_field_is_named():
    with pytest.raises(TypeError, match="unexpected keyword argument 'meta'"):
        gs.Backend(meta=["gain"])


@pytest.mark.parametrize(
    ("contents", "said"),
    [
        (None, "it must give a gs.BlobContents, not None"),
        (gs.BlobContents(scratch=-1), "must be numbers of bytes, not -1"),
        (gs.BlobContents(weights=range(4, 9)), "weights must be a range in its 8 bytes"),
        (gs.BlobContents(keys="key"), "must be lists of strings, not 'key'"),
    ],
)
def test_what_no_blob_can_hold_is_refused(contents, said):
    with pytest.raises(gs.GraphscopeError, match=said):
        check_contents(contents, blob_size=8)


def test_a_rule_needs_a_known_severity():
    with pytest.raises(gs.GraphscopeError, match="no severity named 'fatal'; use error, warning"):
        gs.rule(severity="fatal")
