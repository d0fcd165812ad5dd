"""Real models as ONNX Runtime's optimizers and quantizers leave them."""

from collections import Counter

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import QuantType

import oracle
import zoo
from node_by_node import check_each_node
from zoo import rewritten
from zoo.agreement import relative_error

long = pytest.mark.long


def plain_file(name):
    return zoo.model_file(name, "published" if name == "minilm" else "torchscript")


def samples_for(name, path):
    """The optimizer makes token ids int32."""
    types = {port.name: port.type.tensor_type.elem_type for port in onnx.load(path).graph.input}
    return [
        {
            key: x.astype(onnx.helper.tensor_dtype_to_np_dtype(types[key]))
            for key, x in sample.items()
        }
        for sample in zoo.samples(name)[:2]
    ]


def heavy_work(layers):
    """Q, K and V may come from one product or three, so products count by their work."""
    ops = Counter(layer.op for layer in layers if layer.kernel != "view")
    fused = ["Attention", "Conv", "Gelu", "LayerNormalization", "RMSNormalization", "Softmax"]
    counts = {op: ops[op] for op in [*fused, "Transpose", "Add", "Slice"]}
    return counts, sum(layer.multiply_adds for layer in layers)


@pytest.mark.parametrize(
    ("name", "model_type"),
    [
        ("minilm", "bert"),
        pytest.param("minilm", None, marks=long),
        pytest.param("vit_base", "vit", marks=long),
        pytest.param("clip_text", "clip", marks=long),
        pytest.param("t5_encoder", "t5", marks=long),
        pytest.param("whisper_encoder", "bart", marks=long),
        pytest.param("efficientnet_b0", None, marks=long),
        pytest.param("mobilenet_v3", None, marks=long),
        pytest.param("modernbert", None, marks=long),
    ],
)
def test_optimized_files_run_the_same_layers(name, model_type):
    plain = plain_file(name)
    path = rewritten.fused(plain, model_type) if model_type else rewritten.saved_by_session(plain)
    assert any(node.domain == "com.microsoft" for node in onnx.load(path).graph.node)
    # The sample without padding comes last: separate keys and values would skip it.
    layers = oracle.compare(path, *reversed(samples_for(name, path)))
    assert heavy_work(layers) == heavy_work(oracle.load(plain).profile(zoo.samples(name)[0])[1])
    assert oracle.load(path).signature.batch_dependence is None


# ONNX Runtime's products of uint8 and int8 saturate on AVX2, so weights are unsigned or, per
# channel, where they cannot be, of seven bits.
UNSIGNED = {"weight_type": QuantType.QUInt8}
STATIC = {"activation_type": QuantType.QUInt8, **UNSIGNED}


@pytest.mark.parametrize(
    ("name", "form", "options"),
    [
        ("mobilenet_v2", "QOperator", STATIC),
        pytest.param(
            "resnet50",
            "QOperator",
            {"per_channel": True, "reduce_range": True, **STATIC},
            marks=long,
        ),
        pytest.param("resnet50", "QDQ", {"per_channel": True}, marks=long),
        pytest.param("minilm", "dynamic", UNSIGNED, marks=long),
    ],
)
def test_quantized_files(name, form, options):
    path = rewritten.quantized(name, plain_file(name), form, **options)
    sample = zoo.samples(name)[0]
    check_each_node(onnx.load(path), sample)

    exact = oracle.reference(plain_file(name))(sample)
    got, theirs = oracle.load(path).run(sample), oracle.reference(path)(sample)
    for output, wanted in exact.items():
        assert relative_error(got[output], wanted) < 1.5 * relative_error(theirs[output], wanted)
    np.testing.assert_equal(oracle.load(path, threads=1).run(sample), got)


@long
def test_four_bit_weights():
    path = rewritten.quantized("minilm", plain_file("minilm"), "4bit", block_size=32)
    layers = oracle.compare(path, *zoo.samples("minilm")[:2])
    assert not {"Unpack", "Dequantize"} & {layer.op for layer in layers}
