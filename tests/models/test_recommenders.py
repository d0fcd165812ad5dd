"""Recommenders as SavedModels, against what TensorFlow answered when they were saved."""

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
