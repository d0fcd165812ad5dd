"""Real architectures against ONNX Runtime, on real inputs of several shapes."""

import numpy as np
import pytest

import oracle
import zoo
from zoo.agreement import TOLERANCE, check_outputs, relative_error
from zoo.catalog import CORE, MODELS

FILES = [
    pytest.param(name, origin, marks=[] if name in CORE else pytest.mark.long)
    for name, entry in MODELS.items()
    for origin in entry.origins
]


@pytest.mark.parametrize(("name", "origin"), FILES)
def test_agrees_with_onnx_runtime(name, origin):
    path = zoo.model_file(name, origin)
    model, reference = oracle.load(path), oracle.reference(path)
    samples = zoo.samples(name)
    results = [model.run(inputs) for inputs in samples]
    for inputs, outputs in zip(samples, results, strict=True):
        check_outputs(outputs, reference(inputs))

    for output, batch in results[1].items():
        assert relative_error(batch[0], batch[1]) > 10 * TOLERANCE, f"{output} ignores the input"
    check_outputs(model.run(samples[0]), results[0], tolerance=0)

    assert model.signature.batch_dependence is None
    poisoned = {name: rows.copy() for name, rows in samples[1].items()}
    for rows in poisoned.values():
        rows[1:] = np.nan if rows.dtype.kind == "f" else 0
    for output, batch in model.run(poisoned).items():
        np.testing.assert_array_equal(batch[0], results[1][output][0])


@pytest.mark.parametrize("name", ["resnet50", "vit_base"])
def test_classifiers_recognise_the_photos(name):
    model = oracle.load(zoo.model_file(name))
    cat, espresso = (model.run(inputs)["logits"][0].argmax() for inputs in zoo.samples(name)[:2])
    assert cat in range(281, 286)  # ImageNet's domestic cats
    assert espresso == 967


def test_distilbert_skips_its_padding():
    inputs = zoo.samples("distilbert")[1]
    layers = oracle.load(zoo.model_file("distilbert")).profile(inputs)[1]
    rows = [np.prod(layer.shape[:-1]) for layer in layers if layer.op == "MatMul"]
    assert max(rows) == inputs["attention_mask"].sum() < inputs["attention_mask"].size


def test_distilbert_tells_praise_from_blame():
    logits = oracle.load(zoo.model_file("distilbert")).run(zoo.samples("distilbert")[1])["logits"]
    assert logits.argmax(axis=1).tolist() == [1, 0, 0]
