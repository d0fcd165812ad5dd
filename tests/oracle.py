"""Runs a model on Kiln and on ONNX Runtime, and compares the two."""

import functools

import numpy as np
import onnx
import onnxruntime

import kiln
from zoo.agreement import TOLERANCE, check_outputs


@functools.cache
def context(threads=2, max_isa=None):
    return kiln.Context(threads, max_isa)


def _source(model):
    return model.SerializeToString() if isinstance(model, onnx.ModelProto) else model


def load(model, threads=2, max_isa=None):
    """`model` is a ModelProto, the bytes of one, or a path."""
    return kiln.Model(_source(model), context(threads, max_isa))


def reference(model):
    """A function from inputs to the outputs of ONNX Runtime, which runs the graph as written."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(_source(model), options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    encode = np.vectorize(str.encode, otypes=[object])

    def run(inputs):
        arrays = session.run(names, {name: np.asarray(value) for name, value in inputs.items()})
        arrays = [encode(array) if array.dtype == object else array for array in arrays]
        return dict(zip(names, arrays, strict=True))

    return run


def compare(model, *input_sets, tolerance=TOLERANCE, threads=2, max_isa=None):
    """Loads `model` once and checks each dict of inputs. Returns Kiln's layers for the last."""
    ours, theirs = load(model, threads, max_isa), reference(model)
    for inputs in input_sets or [{}]:
        outputs, layers = ours.profile(inputs)
        check_outputs(outputs, theirs(inputs), tolerance)
    return layers
