"""Real models whose branches, loops or sizes depend on data, against ONNX Runtime."""

import numpy as np
import pytest

import oracle
from zoo import dynamic
from zoo.agreement import check_outputs

# "The quick brown fox" and "One, two, three,"
PROMPTS = np.array([[464, 2068, 7586, 21831, 18045], [3198, 11, 734, 11, 1115]])


def test_a_scripted_loop():
    rng = np.random.default_rng(0)
    inputs = [
        {"first": rng.standard_normal((batch, 64), np.float32), "steps": steps}
        for batch, steps in [(1, 1), (1, 30), (3, 200)]
    ]
    layers = oracle.compare(dynamic.model_file("scripted_loop"), *inputs)
    assert {(each.kernel, each.calls) for each in layers if each.op == "MatMul"} == {("gemm", 200)}


@pytest.mark.long
@pytest.mark.parametrize("name", ["distilgpt2", "distilgpt2_merged"])
def test_decoding_with_a_cache(name):
    path = dynamic.model_file(name)
    model, reference = oracle.load(path), oracle.reference(path)
    empty = np.zeros((2, 12, 0, 64), np.float32)
    past = {info.name: empty for info in model.signature.inputs if info.name.startswith("past")}
    ids, seen = PROMPTS, 0
    for _ in range(5):
        total = seen + ids.shape[1]
        inputs = past | {
            "input_ids": ids,
            "attention_mask": np.ones((2, total), np.int64),
            "position_ids": np.tile(np.arange(seen, total), (2, 1)),
        }
        if name.endswith("merged"):
            inputs["use_cache_branch"] = np.array([seen > 0])
        outputs, layers = model.profile(inputs)
        check_outputs(outputs, reference(inputs))
        assert sum(layer.op == "Attention" for layer in layers) == 6
        past = {key: outputs[key.replace("past", "present")] for key in past}
        ids, seen = outputs["logits"][:, -1:].argmax(-1), total


@pytest.mark.long
@pytest.mark.parametrize("name", dynamic.DETECTORS)
def test_detectors(name):
    path = dynamic.model_file(name)
    model, reference = oracle.load(path), oracle.reference(path)
    rng = np.random.default_rng(0)
    for size in (120, 160), (150, 100), (120, 160):
        inputs = {"image": rng.random((3, *size), np.float32)}
        outputs, layers = model.profile(inputs)
        assert len(outputs["boxes"]) > 1
        check_outputs(outputs, reference(inputs))
        assert "reference" not in {layer.kernel for layer in layers if layer.op == "Conv"}
