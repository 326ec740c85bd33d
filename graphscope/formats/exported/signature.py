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
    inputs, outputs = (
        member(data, side, lambda specs: tuple(map(_spec, as_array(specs))))
        for side in ("input_specs", "output_specs")
    )
    return Signature(inputs, outputs)


def with_constants(
    nodes: list[Node], signature: Signature, storages: Mapping[str, int]
) -> list[Node]:
    """`storages` numbers the tensors by name, alike for those that the file stores once."""
    specs = {spec.name: spec for spec in signature.inputs if spec.kind in CONSTANT_KINDS}
    returned = {spec.target for spec in signature.outputs if spec.kind.endswith("_mutation")}
    written = {
        value
        for node in nodes
        if node.operator and node.operator.writes
        for parameter, value in node.arguments().items()
        if parameter in node.operator.writes and isinstance(value, Ref)
    }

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


def _spec(data: Any) -> Spec:
    kind, content = union(data)
    value = as_object(content).get("arg", content)
    name = value["name"] if "name" in as_object(value) else argument(value)
    targets = [STRING.read(target) for key, target in content.items() if key.endswith("_name")]
    named = isinstance(name, Ref) or ("name" in value and isinstance(name, str))
    return Spec(_KINDS.get(kind, kind), str(name) if named else None, next(iter(targets), None))
