"""Real architectures that TensorFlow saved, against TensorFlow's own outputs."""

import numpy as np
import pytest

import oracle
from zoo import from_tensorflow
from zoo.agreement import TOLERANCE, check_outputs, relative_error
from zoo.tensorflow_catalog import MODELS

CORE = {"squeezenet", "bert_session"}
NAMES = [pytest.param(name, marks=[] if name in CORE else pytest.mark.long) for name in MODELS]
PADDED = {"nasnet_mobile", "resnet50_v2"}  # with zeros, for pools of numbers that may be negative
SPELLED_OUT = {"Erf", "ReduceMean", "Sqrt", "Tanh", "Transpose"}


@pytest.mark.parametrize("form", from_tensorflow.FILES)
@pytest.mark.parametrize("name", NAMES)
def test_agrees_with_tensorflow(name, form):
    model = oracle.load(from_tensorflow.model_file(name, form))
    samples = from_tensorflow.samples(name)
    for inputs, want in samples:
        got, layers = model.profile(inputs)
        check_outputs(got, want)
        if "predictions" in want:  # their logarithms are the logits, but for a constant
            assert (
                relative_error(np.log(got["predictions"]), np.log(want["predictions"])) < TOLERANCE
            )
        assert not [layer.name for layer in layers if layer.kernel == "reference"]
        operators = {layer.op for layer in layers}
        assert not SPELLED_OUT & operators
        assert ("Pad" in operators) == (name in PADDED)
    for output, batch in samples[1][1].items():
        assert relative_error(batch[0], batch[1]) > 10 * TOLERANCE, f"{output} ignores the input"
    assert model.signature.batch_dependence is None
