"""Graphs as plain data: a few by hand, and random ones with every feature that is drawn."""

from dataclasses import replace

from hypothesis import strategies as st

from graphscope.model import Constant, FrozenDict, Graph, Node, Operator, Ref, TensorType

F32 = TensorType("f32", (2, 8))
QUANT = ("input", "scale", "zero_point", "quant_min", "quant_max", "dtype")


def source(name, **fields):
    return Node(name, "placeholder", name, type=F32, **fields)


def weight(name):
    return source(name, constant=Constant("parameter", name, F32))


def op(name, target, *inputs, parameters=("input", "weight", "bias"), **fields):
    args = tuple(Ref(value) if isinstance(value, str) else value for value in inputs)
    operator = Operator(f"aten.{target}", "aten", parameters)
    fields = {"operator": operator, "type": F32, **fields}
    return Node(name, "call_function", f"aten.{target}.default", args, **fields)


def graph(*nodes, **fields):
    """Ends in an output that reads the last node."""
    return Graph((*nodes, Node("output", "output", "output", ((Ref(nodes[-1].name),),))), **fields)


def transformer(layers, activation=lambda layer: "relu", modules=True):
    """Every layer reads one mask."""
    nodes = [source("x"), source("ids"), op("mask", "tril", "ids")]
    last = "x"
    for index in range(layers):
        outer = (f"layers.{index}",) if modules else ()
        mlp = (*outer, f"layers.{index}.mlp") if modules else ()
        nodes += [
            weight(f"w{index}"),
            op(f"norm{index}", "layer_norm", last, module=outer),
            op(f"masked{index}", "where", f"norm{index}", "mask", module=outer),
            op(f"up{index}", "linear", f"masked{index}", f"w{index}", module=mlp),
            op(f"act{index}", activation(index), f"up{index}", module=mlp),
            op(f"scaled{index}", "mul", f"act{index}", 2.0, module=mlp),
            op(f"sum{index}", "add", last, f"scaled{index}", module=outer),
        ]
        last = f"sum{index}"
    return graph(*nodes)


def random_graph(random, size, depth=1):
    """Modules and tags fall at random, so that most groups are not convex."""
    nodes = [source("x"), source("y")]
    subgraphs = {}
    module = ()
    tag = None
    for index in range(size):
        if random.random() < 0.3:
            layer = f"layers.{random.randrange(4)}"
            module = random.choice([(), (layer,), (layer, f"{layer}.mlp")])
        if random.random() < 0.15:
            tag = random.choice([None, None, "tag0", "tag1"])
        where = {"module": module, "tag": tag}
        reach = random.choice([1, 1, 3, len(nodes)])
        inputs = [random.choice(nodes[-reach:]).name for _ in range(random.choice([1, 1, 2, 3]))]
        name = f"n{index}" + "_long" * random.randrange(4)
        kind = random.random()
        if kind < 0.15:
            nodes.append(weight(f"w{index}"))
            inputs.append(f"w{index}")
        elif kind < 0.3:
            args = (0.5, 0, -128, 127, 1)
            nodes += [
                op(f"q{index}", "quantize_per_tensor", inputs[0], *args, parameters=QUANT, **where),
                op(name, "dequantize_per_tensor", f"q{index}", *args, parameters=QUANT, **where),
            ]
            continue
        elif kind < 0.35 and depth:
            subgraphs[f"branch{index}"] = random_graph(random, random.randrange(6), depth - 1)
            nodes.append(Node(f"branch{index}", "get_attr", f"branch{index}"))
            inputs.append(f"branch{index}")
        elif kind < 0.5:
            inputs.append("y")
        nodes.append(op(name, random.choice(["add", "relu", "convolution"]), *inputs, **where))
    return graph(*nodes, subgraphs=FrozenDict(subgraphs))


def edited(before, random):
    """Some calls get another operator, another type or another first input."""
    nodes = list(before.nodes)
    for index, node in enumerate(nodes):
        if node.op == "call_function" and random.random() < 0.15:
            nodes[index] = random.choice(
                [
                    op(node.name, "sigmoid", *node.inputs, module=node.module),
                    replace(node, type=TensorType("f16", (2, 8))),
                    replace(node, args=(Ref(random.choice(nodes[:index]).name), *node.args[1:])),
                ]
            )
    subgraphs = {name: edited(inner, random) for name, inner in before.subgraphs.items()}
    return Graph(tuple(nodes), subgraphs=FrozenDict(subgraphs))


seeds = st.integers(0, 10**6)
