"""Real models in each format give the same bits through the weight cache as without it."""

import shutil

import numpy as np
import pytest

import kiln
import zoo
from zoo import from_tensorflow, to_openvino

SOURCES = {
    "onnx": lambda: (zoo.model_file("resnet50"), zoo.samples("resnet50")[0]),
    "ir": lambda: (to_openvino.of_onnx("resnet50", False), zoo.samples("resnet50")[0]),
} | {
    form: lambda form=form: (
        from_tensorflow.model_file("minilm", form),
        from_tensorflow.samples("minilm")[0][0],
    )
    for form in from_tensorflow.FILES
}


@pytest.mark.long
@pytest.mark.parametrize("form", SOURCES)
def test_same_bits(form, tmp_path):
    path, inputs = SOURCES[form]()
    plain = kiln.Model(path, kiln.Context(1, weight_cache="off"))
    want = plain.run(inputs)
    for outcome in "stored", "hit":
        model = kiln.Model(path, kiln.Context(1, weight_cache=tmp_path))
        assert (model.weight_cache, model.format) == (outcome, plain.format)
        assert model.signatures == plain.signatures
        np.testing.assert_equal(model.run(inputs), want)
        memory = model.memory()
        del model  # which writes its packed weights
    assert memory["cached_bytes"] == memory["packed_bytes"] > 0
    shutil.rmtree(tmp_path)
