"""RNN, GRU and LSTM against ONNX Runtime, with the attributes that the spec's cases leave out."""

import numpy as np
import onnx
import pytest
from onnx import helper

import kiln
import oracle
from onnx_text import parse
from zoo.agreement import check_outputs

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FUNCTIONS = {"RNN": 1, "GRU": 2, "LSTM": 3}


def layer(cell, width, hidden, given, dtype=np.float32, **attributes):
    """`given` names the optional inputs."""
    rng = np.random.default_rng(hidden)
    directions = 1 + (attributes.get("direction") == "bidirectional")
    units = GATES[cell] * hidden
    shapes = {"W": (units, width), "R": (units, hidden), "B": (2 * units,), "P": (3 * hidden,)}
    weights = {
        name: (rng.standard_normal((directions, *shape)) / np.sqrt(hidden)).astype(dtype)
        for name, shape in shapes.items()
        if name in "WR" + given
    }
    real = {np.float32: "float", np.float64: "double"}[dtype]
    batch_first = attributes.get("layout")
    state = (
        f"{real}[n,{directions},{hidden}]" if batch_first else f"{real}[{directions},n,{hidden}]"
    )
    ports = {"X": f"{real}[{'n,t' if batch_first else 't,n'},{width}]", "L": "int32[n]"}
    ports |= {"H": state, "C": state}
    inputs = ", ".join(f"{kind} {name}" for name, kind in ports.items() if name in "X" + given)
    outputs = ["Y", "Yh", "Yc"][: 2 + (cell == "LSTM")]
    model = parse(21, f"({inputs}) => () {{}}", **weights)
    names = [
        name if name in "XWR" + given else "" for name in "XWRBLHCP"[: 6 + 2 * (cell == "LSTM")]
    ]
    model.graph.node.append(
        helper.make_node(cell, names, outputs, hidden_size=hidden, **attributes)
    )
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
    return model


def inputs_for(model, steps, batch):
    rng = np.random.default_rng(steps)
    inputs = {}
    for info in model.graph.input:
        tensor = info.type.tensor_type
        shape = [d.dim_value or {"t": steps, "n": batch}[d.dim_param] for d in tensor.shape.dim]
        values = rng.integers(0, steps + 1, shape) if info.name == "L" else rng.normal(size=shape)
        inputs[info.name] = values.astype(helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    return inputs


def everything(cell):
    return "BLHCP" if cell == "LSTM" else "BLH"


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("cell", "attributes"),
    [
        ("RNN", {}),
        ("RNN", {"clip": 0.4}),
        ("GRU", {}),
        ("GRU", {"linear_before_reset": 1}),
        ("GRU", {"linear_before_reset": 1, "clip": 0.4}),
        ("LSTM", {}),
        ("LSTM", {"clip": 0.4}),
        ("LSTM", {"input_forget": 1}),
    ],
)
def test_cells(cell, attributes, direction):
    for hidden, given in [(5, everything(cell)), (72, ""), (37, everything(cell).rstrip("P"))]:
        model = layer(cell, 11, hidden, given, direction=direction, **attributes)
        sets = [inputs_for(model, *sizes) for sizes in [(1, 1), (7, 3), (4, 53)]]
        layers = oracle.compare(model, *sets)
        assert {"gemm", cell.lower()} <= {layer.kernel for layer in layers}

        # float64 runs on the reference, which must agree.
        wide = layer(cell, 11, hidden, given, np.float64, direction=direction, **attributes)
        got = oracle.load(wide).run(inputs_for(wide, 7, 3))
        got = {name: array.astype(np.float32) for name, array in got.items()}
        check_outputs(got, oracle.reference(model)(sets[1]))


@pytest.mark.parametrize("cell", GATES)
@pytest.mark.parametrize(
    ("name", "alpha", "beta"),
    [
        ("Relu", None, None),
        ("Softsign", None, None),
        ("Softplus", None, None),
        ("LeakyRelu", 0.2, None),
        ("ThresholdedRelu", 0.1, None),
        ("Elu", 0.7, None),
        ("HardSigmoid", 0.3, 0.4),
        ("Affine", 0.5, 0.1),
        ("ScaledTanh", 0.8, 1.3),
    ],
)
def test_activations(cell, name, alpha, beta):
    count = 2 * FUNCTIONS[cell]
    attributes = {"activations": [name] * count, "direction": "bidirectional"}
    for key, value in [("activation_alpha", alpha), ("activation_beta", beta)]:
        if value:
            attributes[key] = [value * (1 + i / 10) for i in range(count)]
    model = layer(cell, 4, 9, "BH", **attributes)
    oracle.compare(model, inputs_for(model, 3, 2))


@pytest.mark.parametrize("cell", GATES)
def test_batch_first(cell):
    """ONNX Runtime has no `layout`, so it gets the transposed problem."""
    first, second = (
        layer(cell, 6, 20, everything(cell), direction="bidirectional", layout=layout)
        for layout in (1, 0)
    )
    inputs = inputs_for(second, 5, 9)
    want = oracle.reference(second)(inputs)
    want = {name: np.moveaxis(array, -2, 0) for name, array in want.items()}
    inputs = {name: a.swapaxes(0, 1) if a.ndim > 1 else a for name, a in inputs.items()}
    model = oracle.load(first)
    check_outputs(model.run(inputs), want)
    assert model.signature.batch_dependence is None


@pytest.mark.parametrize(
    ("cell", "attributes"), [("LSTM", {}), ("GRU", {}), ("GRU", {"linear_before_reset": 1})]
)
@pytest.mark.parametrize("hidden", [384, 421])
def test_wide_layers_on_several_threads(cell, attributes, hidden):
    """Threads share the units of each step, and a long sequence takes several rounds."""
    model = layer(cell, 3, hidden, everything(cell), direction="reverse", **attributes)
    reference = oracle.reference(model)
    for threads, steps, batch in [(1, 150, 2), (3, 9, 1), (3, 6, 5), (4, 3, 40)]:
        inputs = inputs_for(model, steps, batch) | {"L": steps - np.arange(batch, dtype="i") % 3}
        loaded = kiln.Model(model.SerializeToString(), kiln.Context(threads))
        check_outputs(loaded.run(inputs), reference(inputs))


def test_bad_lengths_and_shapes_are_refused():
    model = layer("GRU", 3, 4, "L")
    for length in (-1, 6):
        inputs = inputs_for(model, 5, 2) | {"L": np.array([1, length], np.int32)}
        with pytest.raises(kiln.KilnError, match=f"has {length} at 1; expected 0 to 5"):
            oracle.load(model).run(inputs)
    model.graph.node[0].op_type = "LSTM"
    with pytest.raises(kiln.KilnError, match=r"'R' has shape \[1,12,4\]; expected \[1,16,4\]"):
        oracle.load(model)
    with pytest.raises(kiln.KilnError, match="activation 'Swish' is not supported"):
        oracle.load(layer("RNN", 3, 4, "", activations=["Swish"]))
