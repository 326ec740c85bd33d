"""What two nodes must share to be one node, and what makes them look alike."""

from collections.abc import Hashable

from graphscope.model import Constant, Node, Plain, Ref


def operation(node: Node) -> str:
    """Equal for all nodes that could be the same node: the operator, whatever its dialect."""
    if node.op.startswith("call_"):
        return f"{node.op} {node.operator.name if node.operator else node.target}"
    return "output" if node.op == "output" else "input"


def compatible(old: Node, new: Node) -> bool:
    """Whether `new`, a different FX object, may be `old` carried on rather than its replacement."""
    if operation(old) != operation(new):
        return False
    if old.op != new.op:
        # A weight is an input in a program, and an attribute in its module.
        return bool(old.constant and new.constant and old.constant.name == new.constant.name)
    if old.constant and new.constant:
        return old.constant.name == new.constant.name or same_tensor(old.constant, new.constant)
    if old.op != "call_function" or old.target == new.target:
        return True
    return bool(old.operator and new.operator and old.operator.dialect != new.operator.dialect)


def same_tensor(old: Constant, new: Constant) -> bool:
    """Whether two constants were seen to hold the same data, under whatever names."""
    if old.type != new.type:
        return False
    if old.storage is not None and (old.storage, old.view) == (new.storage, new.view):
        return True
    return old.digest is not None and old.digest == new.digest


def label(node: Node) -> int:
    """A hash of all that a node says by itself, apart from names."""
    if node.op == "placeholder":
        return hash(node.op)
    return hash((operation(node), _literals(node.args), _literals(node.kwargs)))


def _literals(value: Plain) -> Hashable:
    if isinstance(value, Ref):
        return ...
    if isinstance(value, tuple):
        return tuple(map(_literals, value))
    if isinstance(value, dict):
        return frozenset((key, _literals(item)) for key, item in value.items())
    # By their text, since 1, 1.0 and True are equal in Python, and NaN is not equal to itself.
    return repr(value)
