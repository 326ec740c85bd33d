"""Says of each field of the model that holds text what kind of text that is.

Text in a field that is not listed is left out, and a test asks for the field to be listed.
"""

from collections.abc import Mapping

from graphscope import model
from graphscope.model import pte
from graphscope.model.step import PatternMatch

Fields = Mapping[type, tuple[str, ...]]

KEPT: Fields = {
    model.Recording: ("lineage", "versions", "backends", "rule_packages", "model"),
    model.Summary: ("own_rules",),
    model.Program: ("model",),
    model.Parent: ("method",),
    model.Step: ("kind", "method", "tag", "delegate", "traits", "verdicts"),
    model.Failure: ("type", "node"),
    model.Refusal: ("node",),
    model.Blocker: ("kind", "demand"),
    model.ModelLine: ("module", "node", "operator"),
    model.DynamicSize: ("input", "name", "node"),
    model.Edit: ("kind", "ground"),
    model.Retry: ("unseen", "eager_error", "no_fix"),
    model.Remark: ("topic", "effect"),
    PatternMatch: ("name", "nodes"),
    model.Graph: ("ids", "signature"),
    model.Partition: ("backend",),
    model.Kernel: ("name", "nodes"),
    model.Lowered: ("backend", "tag", "digest"),
    model.Node: ("name", "op", "target", "type", "tag", "constant", "module", "quant_meta"),
    model.Operator: ("name", "dialect", "parameters", "writes", "aliases"),
    model.Check: (
        "kind",
        "outcome",
        "detail",
        "nodes",
        "outputs",
        "first",
        "part",
        "difference",
        "method",
        "inputs",
        "node_detail",
        "cause",
    ),
    model.Finding: ("rule", "severity", "nodes"),
    model.Metric: ("name", "unit", "values", "origin", "runs"),
    model.Accuracy: ("inputs",),
    model.Layer: ("nodes", "cause"),
    model.Pte: ("plans", "missing", "executorch", "own_kernels"),
    pte.Part: ("kind", "name", "nodes", "delegates"),
}
"""Names in the graph, types, numbers and graphscope's own words."""

SOURCE: Fields = {
    model.Node: ("source",),
    model.Step: ("source",),
    model.Remark: ("source",),
    model.Failure: ("traceback",),
    model.Finding: ("sources",),
    model.Blocker: ("question",),
    model.ModelLine: ("source",),
    model.Edit: ("before",),
}
"""Lines of the user's code, and where they are. The field gets its default value."""

OUTSIDE: Fields = {
    model.Refusal: ("reason",),
    model.Remark: ("detail", "hints", "dump"),
    model.Kernel: ("code",),
    model.Check: ("said",),
    model.Finding: ("message", "advice"),
    model.Accuracy: ("why_not",),
    pte.Part: ("file",),
}
"""Text that may say anything. A placeholder takes its place."""

GAPS: Fields = {
    model.Recording: ("gaps", "internal_errors"),
    model.Step: ("gaps",),
    model.Summary: ("gaps",),
}
"""Sentences that may quote an exception or a file's name."""

BY_NAME: Fields = {model.Graph: ("subgraphs", "partitions")}
"""Mappings from names, which are kept, to records."""

MIXED: Fields = {
    model.Step: ("name", "callee"),
    model.Failure: ("message",),
    model.Edit: ("code",),
    model.Remark: ("reason",),
    model.Lowered: ("compile_specs", "info"),
    model.Node: ("args", "kwargs", "meta"),
    model.Operator: ("defaults",),
    model.Metric: ("notes",),
}
"""Fields in which the kind of text depends on the record, or on the key that it is under."""

KINDS = (KEPT, SOURCE, OUTSIDE, GAPS, BY_NAME, MIXED)
