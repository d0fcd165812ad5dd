"""Small ONNX graphs written as expressions, and what Kiln makes of them.

g = Sketch()
x = g.input("batch", 8)
assert g.ops(g.Relu(x @ g.weights(8, 4) + 1)) == ["MatMul"]
"""

import itertools

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import oracle

SIZES = ({"batch": 1, "sequence": 1}, {"batch": 3, "sequence": 7}, {"batch": 2, "sequence": 19})
LOWEST = float(np.finfo(np.float32).min)


def _operator(op, swap=False):
    return lambda a, b: a.sketch.node(op, *((b, a) if swap else (a, b)))


class Value:
    def __init__(self, sketch, name):
        self.sketch, self.name = sketch, name

    __add__, __radd__ = _operator("Add"), _operator("Add", swap=True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", swap=True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", swap=True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", swap=True)
    __matmul__, __pow__ = _operator("MatMul"), _operator("Pow")

    def size(self, axis):
        """A list of one size, computed as exporters do."""
        g = self.sketch
        return g.Unsqueeze(g.Gather(g.Shape(self), np.int64(axis)), [0])

    def reshape(self, *sizes):
        return self.sketch.Reshape(self, self.sketch.sizes(*sizes))

    def expand(self, *sizes):
        return self.sketch.Expand(self, self.sketch.sizes(*sizes))

    def permute(self, *perm):
        return self.sketch.Transpose(self, perm=perm)

    def take(self, index, axis):
        return self.sketch.Gather(self, np.int64(index), axis=axis)

    def mean(self, axis=-1):
        return self.sketch.ReduceMean(self, [axis])

    def float(self):
        return self.sketch.Cast(self, to=TensorProto.FLOAT)

    def bool(self):
        return self.sketch.Cast(self, to=TensorProto.BOOL)


class Sketch:
    """Operators are methods. A Python number is a float32 constant, and a list an int64 one."""

    def __init__(self, seed=0):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.constants, self.inputs, self.makers = [], [], [], {}
        self.names = (f"v{i}" for i in itertools.count())

    def __getattr__(self, op):
        return lambda *inputs, **attributes: self.node(op, *inputs, **attributes)

    def node(self, op, *inputs, outputs=1, **attributes):
        results = [Value(self, next(self.names)) for _ in range(outputs)]
        read = ["" if x is None else self.constant(x).name for x in inputs]
        written = [result.name for result in results]
        self.nodes.append(helper.make_node(op, read, written, f"{op}_{written[0]}", **attributes))
        return results if outputs > 1 else results[0]

    def constant(self, data):
        if isinstance(data, Value):
            return data
        dtype = getattr(data, "dtype", np.int64 if isinstance(data, list) else np.float32)
        self.constants.append(numpy_helper.from_array(np.asarray(data, dtype), next(self.names)))
        return Value(self, self.constants[-1].name)

    def sizes(self, *sizes):
        return self.Concat(*(s if isinstance(s, Value) else [int(s)] for s in sizes), axis=0)

    def weights(self, *shape):
        return self.constant(self.normal(shape) / np.float32(max(shape, default=1)) ** 0.5)

    def normal(self, shape):
        return np.asarray(self.rng.standard_normal(shape), np.float32)

    def input(self, *shape, make=None, element=TensorProto.FLOAT):
        self.inputs.append(helper.make_tensor_value_info(next(self.names), element, shape))
        self.makers[self.inputs[-1].name] = shape, make or self.normal
        return Value(self, self.inputs[-1].name)

    def padding(self, batch="batch", sequence="sequence"):
        """An int64 mask of ones and then zeros. The last row of a batch of several is all zeros."""

        def make(shape):
            lengths = self.rng.integers(1, shape[1] + 1, (shape[0], 1))
            lengths[1:][-1:] = 0
            return (np.arange(shape[1]) < lengths).astype(np.int64)

        return self.input(batch, sequence, make=make, element=TensorProto.INT64)

    def linear(self, x, columns, depth):
        return self.weights(columns) + x @ self.weights(depth, columns)

    def model(self, *outputs):
        results = [helper.make_empty_tensor_value_info(value.name) for value in outputs]
        graph = helper.make_graph(self.nodes, "sketch", self.inputs, results, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)

    def feed(self, sizes):
        return {
            name: make([sizes.get(size, size) for size in shape])
            for name, (shape, make) in self.makers.items()
        }

    def layers(self, *outputs, sizes=SIZES):
        """Checks the outputs against ONNX Runtime. Returns the work done for the last sizes."""
        layers = oracle.compare(self.model(*outputs), *map(self.feed, sizes))
        return [layer for layer in layers if layer.kernel != "view"]

    def ops(self, *outputs, sizes=SIZES):
        return [layer.op for layer in self.layers(*outputs, sizes=sizes)]
