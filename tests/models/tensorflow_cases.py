"""Saves small TensorFlow functions, runs them on Kiln, and compares the two."""

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

import kiln
import oracle
from zoo.agreement import check_outputs

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def ints(values, dtype=np.int32):
    return np.array(values, dtype)


def load(source, **options):
    """`source` is a GraphDef or a path."""
    packed = source.SerializeToString() if hasattr(source, "SerializeToString") else source
    return kiln.Model(packed, oracle.context(), **options)


def traced(function, arrays, free):
    """Its inputs are x0, x1, ... and its outputs Identity, Identity_1, ... The first `free` axes of
    each input have no fixed size."""
    specs = [
        tf.TensorSpec([None] * min(free, x.ndim) + list(x.shape[free:]), x.dtype, f"x{i}")
        for i, x in enumerate(arrays)
    ]
    flat = tf.function(lambda *tensors: tf.nest.flatten(function(*tensors)), autograph=False)
    return flat.get_concrete_function(*specs)


def check(function, *arrays, free=1, frozen=False):
    """Returns Kiln's layers. Freezing turns variables into constants, and branches and loops into
    TensorFlow 1's."""
    arrays = [np.asarray(array) for array in arrays]
    concrete = traced(function, arrays, free)
    saved = convert_variables_to_constants_v2(concrete) if frozen else concrete
    names = [tensor.name for tensor in saved.outputs]
    inputs = {f"x{i}": array for i, array in enumerate(arrays)}
    hints = [kiln.TensorInfo(name, None, None) for name in inputs]
    model = load(saved.graph.as_graph_def(), inputs=hints, outputs=names)
    got, layers = model.profile(inputs)
    want = [np.asarray(tensor) for tensor in concrete(*map(tf.constant, arrays))]
    check_outputs(got, dict(zip(names, want, strict=True)))
    return layers


def check_saved(folder, inputs, signature="serving_default", **options):
    """Returns Kiln's model."""
    model = load(folder, **options)
    loaded = tf.saved_model.load(str(folder))
    want = loaded.signatures[signature](**{name: tf.constant(x) for name, x in inputs.items()})
    got = model.run(inputs, signature=signature)
    check_outputs(got, {name: np.asarray(tensor) for name, tensor in want.items()})
    return model


def work(layers):
    """The operators of the layers that compute or copy."""
    return [layer.op for layer in layers if layer.kernel != "view"]
