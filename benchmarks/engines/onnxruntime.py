"""ONNX Runtime, with all of its graph optimisations, which is the default."""

import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from benchmarks import engines


def predict(network):
    weights = [numpy_helper.from_array(w, f"w{i}") for i, w in enumerate(network.weights())]
    nodes = []
    for i in range(0, len(weights), 2):
        nodes.append(helper.make_node("Gemm", [f"x{i}", f"w{i}", f"w{i + 1}"], [f"z{i}"]))
        nodes.append(helper.make_node(network.activation.title(), [f"z{i}"], [f"x{i + 2}"]))
    nodes.pop()  # the output layer is linear
    x, z = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["rows", width])
        for name, width in [("x0", network.sizes[0]), (nodes[-1].output[0], network.sizes[-1])]
    )
    graph = helper.make_graph(nodes, "mlp", [x], [z], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return engines.calls(session.run, [z.name], {x.name: network.arrays[0]})
