"""Small TensorFlow functions, each as a SavedModel, a GraphDef with functions, and a frozen one."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

IMAGE = tf.TensorSpec([None, 4, 4, 2], name="x")
FILTER = np.linspace(-1, 1, 16, dtype=np.float32).reshape(2, 2, 2, 2)
PAIRS = [[0, 0], [1, 0], [1, 1], [0, 0]]
nn, v1 = tf.nn, tf.compat.v1


def sign(x: Any) -> Any:
    return tf.reduce_sum(x) > 0


def places(x: Any) -> Any:
    return tf.argmax(x, -1, tf.int32)


def words(x: Any) -> Any:
    return tf.strings.split(tf.as_string(tf.reshape(x, [-1]), 2), ".")


def features(x: Any) -> Any:
    spec = {"a": tf.io.VarLenFeature(tf.int64), "b": tf.io.FixedLenFeature([2], tf.float32, [0, 1])}
    parsed = tf.io.parse_example(
        tf.fill(tf.shape(x)[:1], b"\n\x0c\n\n\n\x01a\x12\x05\x1a\x03\n\x01\x07"), spec
    )
    return parsed["b"] * tf.cast(tf.sparse.to_dense(parsed["a"]), tf.float32)


def bags(x: Any, w: Any) -> Any:
    ids = tf.sparse.cross_hashed([words(x).to_sparse(), tf.reshape(tf.as_string(x), [-1, 1])], 2)
    return nn.safe_embedding_lookup_sparse(tf.stack([w, -w]), ids)


def tokens(x: Any) -> Any:
    ngrams = tf.strings.ngrams(tf.strings.regex_replace(words(x), "(0)+", r"\1é"), [1, 2])
    return tf.strings.to_hash_bucket_fast(tf.strings.lower(ngrams.to_tensor()), 2)


# Each takes an image and a weight per channel.
FUNCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "conv": lambda x, w: nn.relu(nn.bias_add(nn.conv2d(tf.pad(x, PAIRS), FILTER, 2, "SAME"), w)),
    "dilated": lambda x, w: nn.depthwise_conv2d(x * w, FILTER, [1] * 4, "SAME", dilations=[2, 2]),
    "transposed": lambda x, w: nn.conv2d_transpose(x, FILTER, [tf.shape(x)[0], 8, 8, 2], 2) + w,
    "pools": lambda x, w: nn.avg_pool(nn.max_pool(x + w, 2, 1, "SAME"), 2, 2, "VALID"),
    "norm": lambda x, w: v1.nn.fused_batch_norm(x, w, w, w, w, is_training=False)[0],
    "moments": lambda x, w: nn.batch_normalization(x, *nn.moments(x, [3], keepdims=True), w, w, 1),
    "resize": lambda x, w: tf.image.resize(tf.image.resize(x * w, (5, 3), "nearest"), (6, 6)),
    "blocks": lambda x, w: tf.space_to_batch(nn.space_to_depth(x - w, 2), [2, 1], [[0, 0], [1, 0]]),
    "patches": lambda x, w: tf.image.extract_patches(x * w, [1, 2, 2, 1], [1] * 4, [1] * 4, "SAME"),
    "slices": lambda x, w: tf.concat(tf.split(x[:, ::-1, None, ..., -1], 2, 1), -1) // w[0],
    "gathers": lambda x, w: tf.gather(x, places(x), batch_dims=3) + tf.gather(w, places(x)),
    "one_hot": lambda x, w: tf.einsum("bhwc,c->bw", tf.one_hot(places(x), 2), w),
    "top_k": lambda x, w: tf.math.top_k(tf.pad(x * w, PAIRS, "SYMMETRIC"), 1).indices,
    "examples": lambda x, w: features(x) * w,
    "bags": bags,
    "tokens": lambda x, w: tf.math.bincount(tokens(x), tf.gather(w, tokens(x)), axis=-1),
    "segments": lambda x, w: tf.math.unsorted_segment_max(x * w, places(x), 2),
    "branch": lambda x, w: tf.cond(sign(x), lambda: x * w, lambda: tf.exp(x)),
    "loop": lambda x, w: tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, y * w), (0, x))[1],
    "lists": lambda x, w: tf.scan(lambda total, row: total * w + row, x),
}


def write_old_model(folder: Path) -> None:
    v1.disable_control_flow_v2()
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, (None, 4), "x")
        parts = v1.fixed_size_partitioner(2)
        w = v1.get_variable("w", (4, 2), partitioner=parts, use_resource=False)
        y = tf.map_fn(lambda row: tf.cond(sign(row), lambda: row, lambda: -row), tf.matmul(x, w))
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(folder), {"x": x}, {"y": y})
    v1.enable_control_flow_v2()


def write_forms(folder: Path, name: str, function: Callable[[Any, Any], Any]) -> None:
    module = tf.Module()
    module.weight = tf.Variable([0.5, 2.0])
    serve = tf.function(lambda x: function(x, module.weight), [IMAGE], autograph=False)
    tf.saved_model.save(module, str(folder / name), serve)
    frozen = convert_variables_to_constants_v2(serve.get_concrete_function())
    (folder / f"{name}_frozen.pb").write_bytes(frozen.graph.as_graph_def().SerializeToString())
    plain = tf.function(lambda x: function(x, tf.constant([0.5, 2.0])), [IMAGE], autograph=False)
    graph = plain.get_concrete_function().graph.as_graph_def()
    (folder / f"{name}.pb").write_bytes(graph.SerializeToString())


def write(folder: Path) -> None:
    for name, function in FUNCTIONS.items():
        write_forms(folder, name, function)
    write_old_model(folder / "session")
