"""Writes the lines with which a test has torch fill in the types of its nodes."""

from torch._subclasses.fake_tensor import FakeTensorMode

from graphscope.experiments.pass_test.forms.parts import INFERRED_META, Parts
from graphscope.experiments.pass_test.header import Header
from graphscope.experiments.pass_test.variant import DYNAMIC_SIZES, META


def fake_mode(header: Header, **options: str) -> str:
    arguments = [f"{name}={value}" for name, value in options.items()]
    return f"{header.member('torch._subclasses', 'FakeTensorMode')}({', '.join(arguments)})"


def shape_env(header: Header) -> str:
    return f"{header.member('torch.fx.experimental.symbolic_shapes', 'ShapeEnv')}()"


def propagation(header: Header, *arguments: str, inputs: str = "inputs") -> str:
    prop = header.member("torch.fx.passes.fake_tensor_prop", "FakeTensorProp")
    return f"{prop}({', '.join(arguments)}).propagate(*{inputs})"


def inference_lines(parts: Parts, has_attributes: bool) -> list[str]:
    """None if the real graph had no types either."""
    small, header = parts.small, parts.header
    if not any(map(small.has_meta, INFERRED_META)):
        return []
    options = {}
    if DYNAMIC_SIZES in parts.variant.details:
        options["shape_env"] = shape_env(header)
    elif small.call.context.virtualized:
        options.update(shape_env=shape_env(header), static_shapes="True")
    if has_attributes or options:
        options["allow_non_fake_inputs"] = "True"
    lines = []
    has_values = small.has_meta("val") or small.has_meta("example_value")
    if not has_values or "tensor_meta" in parts.variant.named(META):
        shape_prop = header.member("torch.fx.passes.shape_prop", "ShapeProp")
        lines.append(f"{shape_prop}(module).propagate(*inputs)")
    if not has_values:
        return lines
    if options:
        lines.append(f"mode = {fake_mode(header, **options)}")
        lines.append(propagation(header, "module", "mode", inputs=parts.examples))
        parts.spell.by_class[FakeTensorMode] = "mode"
    else:
        lines.append(propagation(header, "module"))
    if small.has_meta("example_value") and not small.has_meta("val"):
        lines.append("for node in module.graph.nodes:")
        lines.append('    node.meta["example_value"] = node.meta.pop("val", None)')
    return lines
