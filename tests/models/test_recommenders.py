"""Recommenders as SavedModels, against what TensorFlow answered when they were saved."""

from collections import Counter

import pytest

import kiln
import oracle
from zoo import recommenders
from zoo.agreement import check_outputs

QUICK = ("deepfm", "wide_deep_tf1")


def load(name):
    return kiln.Model(recommenders.saved_model(name), oracle.context())


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=() if n in QUICK else pytest.mark.long) for n in recommenders.MODELS],
)
def test_agrees_with_tensorflow(name):
    model = load(name)
    for call in recommenders.calls(name) * 2:
        check_outputs(model.run(call.inputs, signature=call.signature), call.outputs)


@pytest.mark.parametrize(
    "name",
    [
        "deepfm",
        *(pytest.param(n, marks=pytest.mark.long) for n in ("deepfm_strings", "keras_deepfm")),
    ],
)
def test_deepfm_is_fused_and_can_be_batched(name):
    model = load(name)
    assert model.signature.batch_dependence is None
    ops = Counter(layer.op for layer in model.profile(recommenders.calls(name)[0].inputs)[1])
    assert [ops[op] for op in ("HashBucket", "Embeddings", "PairProducts", "Gather")] == [
        1,
        2,
        1,
        0,
    ]


def test_embedding_columns_without_weights_are_one_step_each():
    layers = load("wide_deep_tf1").profile(recommenders.calls("wide_deep_tf1")[0].inputs)[1]
    names = [layer.name for layer in layers if layer.op == "SparseFillEmptyRows"]
    assert [name for name in names if "_embedding" in name and "items" not in name] == []
    assert any("items_weighted_by_counts_embedding" in name for name in names)


def test_the_onnx_twin_that_peers_run_is_the_same_network():
    path, inputs = recommenders.deepfm_as_onnx()
    check_outputs(oracle.reference(path)(inputs), recommenders.calls("deepfm")[0].outputs)
    oracle.compare(path, inputs)
