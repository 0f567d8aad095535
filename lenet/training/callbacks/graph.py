"""A network's graph for TensorBoard: a node for each call of its forward pass."""

import torch
from tensorboard.compat.proto.graph_pb2 import GraphDef

from lenet.models import Network
from lenet.models.tracing import Call, trace
from lenet.modules import restoring


@torch.no_grad()
def graph_of(network: Network) -> GraphDef:
    graph, x = GraphDef(), network.example()
    graph.versions.producer = 22  # TensorBoard takes an earlier version for an error
    with restoring(network, x.device):
        calls, y = trace(network, x)
    use = 1 + sum(call.path == "scores" for call in calls)
    for call in [*calls, Call("scores", use, "Output", None, calls[-1:], y, rearranges=True)]:
        node = graph.node.add(name=_name(call), op=call.kind, input=map(_name, call.sources))
        node.attr["settings"].s = b"" if call.layer is None else call.layer.extra_repr().encode()
        shape = node.attr["_output_shapes"].list.shape.add()
        for axis, size in enumerate(call.y.shape):
            shape.dim.add(size=-1 if (axis, size) == (0, len(x)) else size)  # any size of batch
    return graph


def _name(call: Call) -> str:
    kind = f"_{call.kind}" if call.path.rpartition(".")[2].isdigit() else ""
    return call.path.replace(".", "/") + kind + (f"_{call.use}" if call.use > 1 else "")
