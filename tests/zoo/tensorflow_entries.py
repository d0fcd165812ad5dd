"""The kinds of entry in TensorFlow's catalog, and how each becomes files."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from . import Arrays, samples
from .from_tensorflow import FILES

v1 = tf.compat.v1


def photos(size: int) -> list[Arrays]:
    """Batches of one and of five, with channels last."""
    pixels = np.concatenate([sample["pixel_values"] for sample in samples("resnet50")])
    pixels = tf.image.resize(pixels.transpose(0, 2, 3, 1), (size, size), antialias=True).numpy()
    return [{"input_1": pixels[:1]}, {"input_1": pixels[1:]}]


def sentences() -> list[Arrays]:
    return [{name: ids.astype(np.int32) for name, ids in one.items()} for one in samples("minilm")]


def freeze(function: Any) -> Any:
    """The GraphDef of a concrete function that returns a dict, whose keys name its outputs."""
    frozen = convert_variables_to_constants_v2(function)
    graph = frozen.graph.as_graph_def()
    keys = sorted(function.structured_outputs)
    names = {tensor.op.name: key for tensor, key in zip(frozen.outputs, keys, strict=True)}
    for node in graph.node:
        node.name = names.get(node.name, node.name)
    return graph


def _write_samples(folder: Path, inputs: list[Arrays], run: Callable[[Arrays], Any]) -> None:
    for index, arrays in enumerate(inputs):
        np.savez(folder / f"in{index}.npz", allow_pickle=False, **arrays)
        np.savez(folder / f"out{index}.npz", **run(arrays))


@dataclass(frozen=True)
class Keras:
    """A Keras network whose outputs are a dict. It gets seeded random weights."""

    network: Callable[[], keras.Model]
    inputs: Callable[[], list[Arrays]]

    def write(self, folder: Path) -> None:
        keras.backend.clear_session()
        keras.utils.set_random_seed(0)
        model, inputs = self.network(), self.inputs()
        specs = [tf.TensorSpec(x.shape, x.dtype, x.name) for x in model.inputs]

        def call(*tensors: Any, training: bool = False) -> Any:
            return model(list(tensors) if len(tensors) > 1 else tensors[0], training=training)

        _randomize(model)
        call(*(inputs[1][spec.name] for spec in specs), training=True)
        model.export(folder / FILES["savedmodel"], verbose=False)
        function = tf.function(lambda *tensors: call(*tensors), specs, autograph=False)
        frozen = freeze(function.get_concrete_function())
        (folder / FILES["frozen"]).write_bytes(frozen.SerializeToString())
        _write_samples(folder, inputs, lambda given: function(*(given[s.name] for s in specs)))


def _randomize(model: keras.Model) -> None:
    """Fresh networks have zero biases and unit scales, which would hide faults. The next call in
    training mode sets BatchNormalization's statistics, so that activations neither fade nor grow.
    """
    random = np.random.default_rng(0)
    for layer in model._flatten_layers():
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
        if isinstance(layer, keras.layers.Dropout):
            layer.rate = 0.0
    for weight in model.trainable_weights:
        values = weight.numpy()
        if values.min() == values.max():
            low, high = (0.5, 1.0) if values.any() else (-0.15, 0.15)
            weight.assign(random.uniform(low, high, values.shape))


@dataclass(frozen=True)
class Session:
    """A TensorFlow 1 network: a function that returns its placeholders and outputs, by name."""

    network: Callable[[], tuple[dict[str, Any], dict[str, Any]]]
    inputs: Callable[[], list[Arrays]]

    def write(self, folder: Path) -> None:
        inputs = self.inputs()
        with tf.Graph().as_default() as graph, v1.Session() as session:
            v1.set_random_seed(0)
            fed, fetched = self.network()
            fetched = {name: tf.identity(tensor, name) for name, tensor in fetched.items()}
            session.run(v1.global_variables_initializer())
            v1.saved_model.simple_save(session, str(folder / FILES["savedmodel"]), fed, fetched)
            frozen = v1.graph_util.convert_variables_to_constants(
                session, graph.as_graph_def(), list(fetched)
            )
            (folder / FILES["frozen"]).write_bytes(frozen.SerializeToString())
            _write_samples(
                folder, inputs, lambda given: session.run(fetched, {fed[k]: given[k] for k in fed})
            )
