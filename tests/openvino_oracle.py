"""Runs an IR file on Kiln and on OpenVINO, and compares the two."""

import functools

import numpy as np
import openvino

import kiln
import oracle
from zoo.agreement import TOLERANCE, check_outputs

EXACT = {
    "INFERENCE_PRECISION_HINT": "f32",
    "EXECUTION_MODE_HINT": "ACCURACY",
    "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
    "INFERENCE_NUM_THREADS": 1,
}

core = functools.cache(openvino.Core)


def compare(path, *input_sets, tolerance=TOLERANCE, hints=()):
    """Each set of inputs is a dict, or a list in the model's order. Returns Kiln's last layers."""
    ours = kiln.Model(path, oracle.context(), inputs=hints)
    theirs = core().compile_model(path, "CPU", EXACT)
    signature = ours.signature
    for inputs in input_sets:
        if not isinstance(inputs, dict):
            inputs = {
                port.name: array for port, array in zip(signature.inputs, inputs, strict=True)
            }
        got, layers = ours.profile(inputs)
        want = theirs([inputs[port.name] for port in signature.inputs]).to_tuple()
        names = [port.name for port in signature.outputs]
        check_outputs(got, dict(zip(names, map(np.asarray, want), strict=True)), tolerance)
    return layers
