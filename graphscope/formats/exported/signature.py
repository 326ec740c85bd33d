"""Reads a saved program's signature, and what it tells of the constants behind the inputs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from graphscope.formats.codecs import STRING, as_array, as_object, member, union
from graphscope.formats.exported.arguments import argument
from graphscope.formats.exported.value_types import byte_size
from graphscope.model import CONSTANT_KINDS, Constant, Node, Ref, Signature, Spec, TensorType

# Where the saved name of a kind is not that of torch's InputKind.
_KINDS = {"constant_input": "user_input", "tensor_constant": "constant_tensor"}


def read_signature(data: Any) -> Signature:
    return Signature(member(data, "input_specs", _specs), member(data, "output_specs", _specs))


def with_constants(
    nodes: list[Node], signature: Signature, storages: Mapping[str, int]
) -> list[Node]:
    """`storages` numbers the tensors by name, alike for those that the file stores once."""
    specs = {spec.name: spec for spec in signature.inputs if spec.kind in CONSTANT_KINDS}
    returned = {spec.target for spec in signature.outputs if spec.kind.endswith("_mutation")}
    written = {name for node in nodes for name in _written_by(node)}

    def described(node: Node, spec: Spec) -> Node:
        kind, name = CONSTANT_KINDS[spec.kind], spec.target or node.name
        tensor = node.type if isinstance(node.type, TensorType) else None
        mutated = name in returned or (kind == "buffer" and node.name in written)
        size = byte_size(tensor) if tensor else None
        constant = Constant(kind, name, tensor, size, mutated, storages.get(name))
        return replace(node, constant=constant)

    return [
        described(node, specs[node.name])
        if node.op == "placeholder" and node.name in specs
        else node
        for node in nodes
    ]


def _written_by(node: Node) -> list[Ref]:
    if node.operator is None or not node.operator.writes:
        return []
    arguments = node.arguments()
    values = (arguments.get(parameter) for parameter in node.operator.writes)
    return [value for value in values if isinstance(value, Ref)]


def _specs(data: Any) -> tuple[Spec, ...]:
    return tuple(map(_spec, as_array(data)))


def _spec(data: Any) -> Spec:
    kind, content = union(data)
    name = _name(as_object(content).get("arg", content))
    # Each kind has its own word for the target: `parameter_name`, `buffer_name` and so on.
    targets = [STRING.read(target) for key, target in content.items() if key.endswith("_name")]
    return Spec(_KINDS.get(kind, kind), name, targets[0] if targets else None)


def _name(saved: Any) -> str | None:
    """None for a literal."""
    if "name" in as_object(saved):
        return saved["name"] if isinstance(saved["name"], str) else None
    value = argument(saved)
    return str(value) if isinstance(value, Ref) else None
