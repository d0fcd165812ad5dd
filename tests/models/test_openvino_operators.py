"""OpenVINO's operators, on small graphs, against OpenVINO."""

import numpy as np
import openvino
import pytest
from openvino import Model, Type, opset14
from openvino import opset13 as ops

import oracle
from openvino_oracle import compare
from zoo.openvino_layers import CASES, w

# With free sizes, OpenVINO refuses the first, and passes over the lengths of the others.
FIXED_ONLY = {"NonMaxSuppression", "GRUSequence", "LSTMSequence", "RNNSequence"}


def name_of(case):
    return f"{case.type}-{case.opset}."


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.xml"


@pytest.mark.parametrize("case", CASES, ids=name_of)
def test_layer(case, path):
    case.save(path)
    compare(path, case.inputs, tolerance=1e-5)


@pytest.mark.long
@pytest.mark.parametrize("case", [c for c in CASES if c.type not in FIXED_ONLY], ids=name_of)
def test_layer_with_free_sizes(case, path):
    case.save(path, free=True)
    compare(path, case.inputs, tolerance=1e-5)


@pytest.mark.parametrize("type", ["u8", "i8", "u4", "i4", "u2", "u1", "nf4", "f4e2m1", "f8e4m3"])
def test_compressed_weights_are_exact(type, path):
    stored = openvino.Tensor(getattr(Type, type), [6, 2, 8])
    raw = stored.data.view(np.uint8)
    raw[...] = np.random.default_rng(0).integers(0, 256, raw.shape) & (
        0xF7 if "f8" in type else 255
    )
    weights = ops.subtract(ops.convert(openvino.op.Constant(stored), np.float16), np.float16(3))
    weights = ops.multiply(weights, np.float16(2.0 ** -np.arange(12)).reshape(6, 2, 1))
    weights = ops.convert(ops.reshape(weights, [6, 16], False), Type.f32)
    x = ops.parameter([-1, 16], np.float32)
    openvino.save_model(Model([ops.matmul(x, weights, False, True)], [x]), path)
    layers = compare(path, [np.eye(16, dtype=np.float32)], tolerance=0)
    assert [layer.op for layer in layers] == ["MatMul"]


def test_bounded_sizes(path):
    x = ops.parameter(openvino.PartialShape("[1..8,2..,3]"), np.float32)
    openvino.save_model(Model([ops.softmax(x, 1)], [x]), path)
    compare(path, [w(1, 2, 3)], [w(8, 5, 3)])


def test_open_rank_and_type(path):
    x, weights = ops.parameter(openvino.PartialShape.dynamic(), Type.dynamic), w(5, 4)
    y = ops.matmul(x, ops.convert_like(weights, x), False, True)
    promoted = opset14.convert_promote_types(y, ops.constant(np.int64(2))).outputs()
    openvino.save_model(Model([ops.relu(ops.divide(*promoted))], [x]), path, False)
    model = oracle.load(path)
    for array in w(4), w(2, 3, 4):
        (got,) = model.run({x.friendly_name: array}).values()
        np.testing.assert_allclose(got, np.maximum(array @ weights.T / 2, 0), atol=1e-6)


def test_if(path):
    x, flag = ops.parameter([-1, 3], np.float32), ops.parameter([], bool)
    node, inner, results = ops.if_op(flag.output(0)), [], []
    for set_body, change in (node.set_then_body, ops.relu), (node.set_else_body, ops.negative):
        inner.append(ops.parameter([-1, 3], np.float32))
        results.append(ops.result(change(ops.matmul(inner[-1], w(3, 4), False, False))))
        set_body(Model([results[-1]], [inner[-1]]))
    node.set_input(x.output(0), *inner)
    openvino.save_model(Model([ops.result(node.set_output(*results))], [x, flag]), path)
    compare(path, [w(2, 3), np.array(True)], [w(5, 3), np.array(False)])


@pytest.mark.parametrize("trips", [-1, 2, 0])
def test_loop(trips, path):
    x, limit = ops.parameter([2, 1], np.float32), ops.parameter([], np.int64)
    count, end = ops.parameter([], np.int64), ops.parameter([], np.int64)
    state = ops.parameter([2, 1], np.float32)
    following = ops.add(ops.tanh(state), ops.convert(count, Type.f32))
    doubled = ops.add(following, following)
    loop = ops.loop(ops.constant(trips), ops.constant(True))
    loop.set_function(Model([ops.less(count, end), following, doubled], [count, state, end]))
    loop.set_special_body_ports([0, 0])
    loop.set_merged_input(state, x.output(0), following.output(0))
    loop.set_invariant_input(end, limit.output(0))
    outputs = [loop.get_iter_value(following.output(0), -1)]
    if trips:
        outputs.append(loop.get_iter_value(doubled.output(0), -1))
        outputs.append(loop.get_concatenated_slices(doubled.output(0), 0, 1, 1, -1, 1))
    loop.validate_and_infer_types()
    openvino.save_model(Model(list(map(ops.result, outputs)), [x, limit]), path)
    compare(path, [w(2, 1), np.array(4)], [w(2, 1), np.array(2)])


@pytest.mark.parametrize("slices", [(0, 1, 1, -1), (-1, -1, 1, 0), (0, 2, 2, -1)])
def test_tensor_iterator(slices, path):
    x, first = ops.parameter([2, 6, 3], np.float32), ops.parameter([2, slices[2], 3], np.float32)
    part, state = (ops.parameter([2, slices[2], 3], np.float32) for _ in range(2))
    following = ops.tanh(ops.add(ops.matmul(state, w(3, 3), False, False), part))
    loop = ops.tensor_iterator()
    loop.set_body(Model([following], [part, state]))
    loop.set_sliced_input(part, x.output(0), *slices, 1)
    loop.set_merged_input(state, first.output(0), following.output(0))
    outputs = [
        loop.get_concatenated_slices(following.output(0), *slices, 1),
        loop.get_iter_value(following.output(0), -1),
    ]
    openvino.save_model(Model(list(map(ops.result, outputs)), [x, first]), path)
    compare(path, [w(2, 6, 3), w(2, slices[2], 3)])
