"""The back end of `torch.compile`: finds the layers in a graph that Dynamo has captured.

Calls that follow each other, and that stand for layers the planner knows, are replaced by one call
of a `LayerGroup`. Nothing is planned here: a group is run like a Sequential's layers.
"""

import copy
import operator
import re
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from math import inf
from typing import Any

import torch
import torch.nn.functional as F
from torch import SymFloat, SymInt, Tensor
from torch import nn as stock
from torch.fx import Graph, GraphModule, Node
from torch.fx.node import map_arg

from lenet import functional as LF
from lenet import nn, shipped
from lenet.kernels import obstacles
from lenet.kernels.observer import Observer
from lenet.kernels.planning.layer import GraphLayer, Label, Mean, Sum

# The twin that is running, if any is. Graphs belong to code, which many models may share.
current: ContextVar[Observer] = ContextVar("observer")

_WINDOWS = {"kernel_size": None, "stride": None, "padding": 0}
_KERNELS = {"weight": None, "bias": None}
_DROPS = {"p": 0.5, "training": True, "inplace": False}
_NORM = {"running_mean": None, "running_var": None, **_KERNELS, "training": False}

# For each kind of layer: its arguments after the input, with their defaults, and then the functions
# and the names of the methods that compute it. A name that ends in _ works in place.
_KINDS: list[tuple[Any, ...]] = [
    (
        stock.Conv2d,
        {**_KERNELS, "stride": 1, "padding": 0, "dilation": 1, "groups": 1},
        *(F.conv2d, LF.conv2d),
    ),
    (
        nn.SparseConv2d,
        {**_KERNELS, "table": None, "stride": 1, "padding": 0, "numbers": None},
        LF.sparse_conv2d,
    ),
    (
        stock.MaxPool2d,
        {**_WINDOWS, "dilation": 1, "ceil_mode": False, "return_indices": False},
        *(F.max_pool2d, torch.max_pool2d, LF.max_pool2d),
    ),
    (
        stock.AvgPool2d,
        {**_WINDOWS, "ceil_mode": False, "count_include_pad": True, "divisor_override": None},
        *(F.avg_pool2d, LF.avg_pool2d),
    ),
    (stock.AdaptiveAvgPool2d, {"output_size": None}, F.adaptive_avg_pool2d),
    (Mean, {"dim": None, "keepdim": False}, torch.mean, "mean"),
    (stock.Linear, _KERNELS, F.linear, LF.linear),
    (stock.BatchNorm2d, {**_NORM, "momentum": 0.1, "eps": 1e-5}, F.batch_norm, LF.batch_norm),
    (stock.Dropout, _DROPS, F.dropout, LF.dropout),
    (stock.Dropout2d, _DROPS, F.dropout2d),
    (stock.ReLU, {"inplace": False}, F.relu, torch.relu, torch.relu_, "relu", "relu_", LF.relu),
    (stock.Tanh, {}, F.tanh, torch.tanh, torch.tanh_, "tanh", "tanh_", LF.tanh),
    (stock.Sigmoid, {}, F.sigmoid, torch.sigmoid, "sigmoid", "sigmoid_", LF.sigmoid),
    (stock.LeakyReLU, {"negative_slope": 0.01, "inplace": False}, F.leaky_relu, F.leaky_relu_),
    (stock.ELU, {"alpha": 1.0, "inplace": False}, F.elu, F.elu_),
    (stock.SiLU, {"inplace": False}, F.silu),
    (stock.GELU, {"approximate": "none"}, F.gelu),
    (
        stock.ConstantPad2d,
        {"pad": None, "mode": "constant", "value": None},
        F.pad,
        torch._C._nn.pad,
    ),
    (stock.Identity, {}, "contiguous"),
    (Sum, {"alpha": 1}, operator.add, operator.iadd, torch.add, "add", "add_", LF.add),
    (nn.Squash, {}, LF.squash),
    (nn.Subsample, _KERNELS, LF.subsample),
    (nn.RBF, {"centers": None}, LF.rbf),
    (nn.RepeatMaps, {"copies": None}, LF.repeat_maps),
    (nn.Pad2d, {"padding": None, "value": 0.0}, LF.pad2d),
]
_BY_TARGET = {target: (kind, names) for kind, names, *targets in _KINDS for target in targets}
_RESHAPES = (torch.flatten, torch.reshape, torch.squeeze, "flatten", "reshape", "squeeze", "view")

# Each of our layers then stays one call, which runs its Function and so its own backward pass.
torch.compiler.allow_in_graph(
    [f for f in _BY_TARGET if getattr(f, "__module__", "").startswith("lenet.")]
)


def backend(module: GraphModule, _: Sequence[Any], **__: Any) -> Callable[..., Any]:
    """`torch.compile(model, backend="lenet")`. A `mode` or `options` is Inductor's, and ignored."""
    if not obstacles.available():
        return module.forward
    plain, fused = GraphModule(module, copy.deepcopy(module.graph)), fuse_graph(module)
    return lambda *inputs: (fused if shipped.intact() else plain.forward)(*inputs)


def fuse_graph(module: GraphModule) -> Callable[..., Any]:
    graph, observer, group = module.graph, Observer(None), dict[Node, dict[str, Any]]()
    _take_sizes_from_inputs(graph)
    for node in list(graph.nodes):
        layer = _as_layer(node)
        if not layer and _may_run_early(node) and group.keys().isdisjoint(node.all_input_nodes):
            continue
        if group and not (layer and group.keys().isdisjoint(_nodes_in(_options(layer)))):
            _replace(graph, group, node, observer)
            group, layer = {}, _as_layer(node)
        if layer:
            group[node] = layer
        elif _is_float(node) and node.op != "output":
            with graph.inserting_before(node):
                graph.call_function(_note, tuple(_label(node, None)))
    module.recompile()
    return module.forward


class LayerGroup:
    def __init__(self, layers: list[dict[str, Any]], names: list[str], observer: Observer) -> None:
        """`names` are those of the nodes whose values a call brings after the group's inputs."""
        self.__name__, self.layers, self.names, self.observer = "group", layers, names, observer
        self.varying = [[k for k, value in layer.items() if _nodes_in(value)] for layer in layers]

    def __call__(self, inputs: Sequence[Tensor], others: Sequence[Any]) -> list[Tensor]:
        from lenet.kernels.runtime.runs import run_layers  # imports Numba

        given, values = dict(zip(self.names, others, strict=True)), [*inputs]
        calls = [
            GraphLayer(layer | {name: _filled(layer[name], given) for name in varying})
            for layer, varying in zip(self.layers, self.varying, strict=True)
        ]
        run_layers(self, calls, values, current.get(self.observer))
        return values[len(inputs) :]


def _filled(argument: Any, given: dict[str, Any]) -> Any:
    if type(argument) is Node:  # most are, and `map_arg` is slow
        return given[argument.name]
    return map_arg(argument, lambda node: given[node.name])


def _note(*label: Any) -> None:
    if observer := current.get(None):
        observer.unfused(Label(*label), "there is no kernel for it")


def _as_layer(node: Node) -> dict[str, Any] | None:
    """The attributes of its GraphLayer, with nodes for those that only a run can give."""
    if node.op not in ("call_function", "call_method") or not node.args:
        return None
    target, args, kwargs = node.target, node.args, node.kwargs
    if not (_is_float(node) and _is_float(args[0])):
        return None
    x, y = _example(args[0]), _example(node)
    kind: type
    names: dict[str, Any]
    if target in _RESHAPES:
        flattens = y.dim() == 2 <= x.dim() and str(y.shape[0]) == str(x.shape[0])
        if not flattens or y.dtype != x.dtype:
            return None
        kind, names = stock.Flatten, {"start_dim": 1, "end_dim": -1}
        target, args, kwargs = torch.flatten, (args[0], 1), {}
    elif target is LF.add and len(args) == 2 and _example(args[1]).dim() < x.dim():
        kind, names = nn.UnitBias, {"bias": None}
    elif target in _BY_TARGET:
        kind, names = _BY_TARGET[target]
    else:
        return None
    count = 2 if kind is Sum else 1
    sources, args = args[:count], args[count:]
    if sum(map(_is_float, sources)) < count or len(args) > len(names) or kwargs.keys() - names:
        return None
    layer = names | {"inplace": target is operator.iadd or _name(target).endswith("_")}
    layer |= dict(zip(names, args, strict=False)) | kwargs
    if "pad" in layer:
        layer["padding"] = layer["pad"]
    return layer | {
        "kind": kind,
        "label": _label(node, kind),
        "function": getattr(Tensor, target) if isinstance(target, str) else target,
        "positional": tuple(names)[: len(args)],
        "keywords": tuple(kwargs),
        "reads": sources,
    }


def _options(layer: dict[str, Any]) -> list[Any]:
    return [value for name, value in layer.items() if name != "reads"]


def _replace(
    graph: Graph, group: dict[Node, dict[str, Any]], following: Node, observer: Observer
) -> None:
    sources = [source for layer in group.values() for source in layer["reads"]]
    inputs = list(dict.fromkeys(source for source in sources if source not in group))
    others = list(dict.fromkeys(_nodes_in([_options(layer) for layer in group.values()])))
    place = {node: i for i, node in enumerate([*inputs, *group], -len(inputs))}
    layers = [
        layer
        | {
            "reads": tuple(place[node] - place[source] for source in layer["reads"]),
            "reach": max([place[u] if u in group else inf for u in node.users] or [inf])
            - place[node],
        }
        for node, layer in group.items()
    ]
    with graph.inserting_before(following):
        run = LayerGroup(layers, [node.name for node in others], observer)
        outputs = graph.call_function(run, (inputs, others))
        for node in reversed(group):
            if node.users:
                output = graph.call_function(operator.getitem, (outputs, place[node]))
                node.replace_all_uses_with(output, propagate_meta=True)
            graph.erase_node(node)


def _take_sizes_from_inputs(graph: Graph) -> None:
    """So that `x.view(x.size(0), -1)` does not need an x that the kernels never make."""
    inputs = graph.find_nodes(op="placeholder")
    sizes = {str(_example(node)): node for node in inputs if isinstance(_example(node), SymInt)}
    for node in reversed(graph.nodes):
        if node.op != "placeholder" and isinstance(value := _example(node), SymInt | torch.Size):
            if isinstance(value, SymInt) and str(value) in sizes:
                node.replace_all_uses_with(sizes[str(value)])
            if not node.users:
                graph.erase_node(node)


def _may_run_early(node: Node) -> bool:
    """Before the layers that it follows: it gives a number, or counts a normalisation's batch."""
    value = _example(node)
    counts = node.target == "add_" and value.dim() == 0 and value.dtype == torch.int64
    return node.op in ("placeholder", "get_attr") or counts or isinstance(value, _NUMBERS)


_NUMBERS = (SymInt, SymFloat, torch.Size)


def _label(node: Node, kind: type | None) -> Label:
    stack = node.meta.get("nn_module_stack") or {"0": ("", stock.Module)}
    key, (source, caller) = list(stack.items())[-1]
    # From L['self'].c1 or from L['self']._modules['c1'].
    path = ".".join(word for word in re.findall(r"\w+", source)[2:] if word != "_modules")
    module = int(digits[0]) if (digits := re.match(r"\d+", key)) else 0
    if caller.__module__.startswith(("torch.nn.", "lenet.nn.")) and caller is not stock.Module:
        return Label(module, path, "", caller.__name__)
    return Label(module, path, f"{_name(node.target)}()", kind.__name__ if kind else "function")


def _name(target: Any) -> str:
    return target if isinstance(target, str) else getattr(target, "__name__", "?")


def _example(node: Any) -> Any:
    return node.meta.get("example_value") if isinstance(node, Node) else node


def _is_float(node: Any) -> bool:
    return isinstance(value := _example(node), Tensor) and value.is_floating_point()


def _nodes_in(argument: Any) -> list[Node]:
    found: list[Node] = []
    map_arg(argument, found.append)
    return found
