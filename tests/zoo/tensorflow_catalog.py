"""Every model that TensorFlow saves for tests and benchmarks. To add one, add an entry."""

import math
from functools import partial
from typing import Any

import keras
import tensorflow as tf
from keras import layers

from .tensorflow_entries import Keras, Session, photos, sentences, v1

Tensors = dict[str, Any]

BERT_INPUTS = ("input_ids", "attention_mask", "token_type_ids")
VOCABULARY, POSITIONS = 30522, 512


def application(name: str, size: int = 96, output: str = "logits", **options: Any) -> Keras:
    if output == "logits":
        options["classifier_activation"] = None

    def network() -> keras.Model:
        image = keras.Input((size, size, 3), name="input_1")
        model = getattr(keras.applications, name)(weights=None, input_tensor=image, **options)
        return keras.Model(image, {output: model.output})

    return Keras(network, partial(photos, size))


def keras_bert(depth: int, width: int, heads: int) -> keras.Model:
    ids, mask, types = inputs = [keras.Input((None,), dtype="int32", name=n) for n in BERT_INPUTS]
    positions = layers.Lambda(lambda x: tf.range(tf.shape(x)[1])[None], output_shape=(None,))(ids)
    norm = partial(layers.LayerNormalization, epsilon=1e-12)
    x = norm()(
        layers.Embedding(VOCABULARY, width)(ids)
        + layers.Embedding(POSITIONS, width)(positions)
        + layers.Embedding(2, width)(types)
    )
    seen = keras.ops.expand_dims(mask, 1)
    for _ in range(depth):
        x = norm()(x + layers.MultiHeadAttention(heads, width // heads)(x, x, attention_mask=seen))
        x = norm()(x + layers.Dense(width)(layers.Dense(4 * width, "gelu")(x)))
    pooled = layers.Dense(width, "tanh")(x[:, 0])
    return keras.Model(inputs, {"last_hidden_state": x, "pooler_output": pooled})


def _weight(*shape: int, mean: float = 0, deviation: float = 0.1) -> Any:
    return v1.Variable(tf.random.normal(shape, mean, deviation), use_resource=False)


def _dense(x: Any, width: int) -> Any:
    kernel = _weight(x.shape[-1], width, deviation=x.shape[-1] ** -0.5)
    return tf.nn.bias_add(tf.matmul(x, kernel), _weight(width))


def _layer_norm(x: Any) -> Any:
    mean, variance = tf.nn.moments(x, [x.shape.rank - 1], keepdims=True)
    shift, scale = _weight(x.shape[-1]), _weight(x.shape[-1], mean=1)
    return tf.nn.batch_normalization(x, mean, variance, shift, scale, 1e-12)


def session_bert(depth: int, width: int, heads: int) -> tuple[Tensors, Tensors]:
    """In the manner of the first BERT checkpoints: tokens are rows of one matrix throughout."""
    fed = {name: v1.placeholder(tf.int32, (None, None), name) for name in BERT_INPUTS}
    ids, mask, types = fed.values()
    batch, length = tf.shape(ids)[0], tf.shape(ids)[1]
    whole = [batch, length, width]
    x = tf.reshape(tf.gather(_weight(VOCABULARY, width), tf.reshape(ids, [-1])), whole)
    x += tf.reshape(tf.matmul(tf.one_hot(tf.reshape(types, [-1]), 2), _weight(2, width)), whole)
    x += tf.reshape(tf.slice(_weight(POSITIONS, width), [0, 0], [length, -1]), [1, length, width])
    x = tf.reshape(_layer_norm(x), [-1, width])
    seen = tf.ones([batch, length, 1]) * tf.cast(tf.reshape(mask, [batch, 1, length]), tf.float32)

    def per_head(rows: Any) -> Any:
        split = tf.reshape(_dense(rows, width), [batch, length, heads, width // heads])
        return tf.transpose(split, [0, 2, 1, 3])

    for _ in range(depth):
        scores = tf.matmul(per_head(x), per_head(x), transpose_b=True) * (width // heads) ** -0.5
        weights = tf.nn.softmax(scores + (1.0 - tf.expand_dims(seen, 1)) * -10000.0)
        mixed = tf.transpose(tf.matmul(weights, per_head(x)), [0, 2, 1, 3])
        x = _layer_norm(_dense(tf.reshape(mixed, [batch * length, width]), width) + x)
        y = _dense(x, 4 * width)
        y *= 0.5 * (1.0 + tf.tanh(math.sqrt(2 / math.pi) * (y + 0.044715 * tf.pow(y, 3))))
        x = _layer_norm(_dense(y, width) + x)
    x = tf.reshape(x, whole)
    pooled = tf.tanh(_dense(tf.squeeze(x[:, 0:1, :], 1), width))
    return fed, {"last_hidden_state": x, "pooler_output": pooled}


def squeezenet() -> tuple[Tensors, Tensors]:
    """Version 1.1."""

    def conv(x: Any, channels: int, size: int = 1, stride: int = 1) -> Any:
        deviation = math.sqrt(2 / (size * size * x.shape[-1]))
        kernel = _weight(size, size, x.shape[-1], channels, deviation=deviation)
        y = tf.nn.conv2d(x, kernel, stride, "SAME" if stride == 1 else "VALID")
        return tf.nn.relu(tf.nn.bias_add(y, _weight(channels)))

    image = v1.placeholder(tf.float32, (None, 224, 224, 3), "input_1")
    x = conv(image, 64, 3, 2)
    for stage in [(16, 16), (32, 32), (48, 48, 64, 64)]:
        x = tf.nn.max_pool2d(x, 3, 2, "VALID")
        for squeezed in stage:
            x = conv(x, squeezed)
            x = tf.concat([conv(x, 4 * squeezed), conv(x, 4 * squeezed, 3)], 3)
    logits = tf.squeeze(tf.nn.avg_pool2d(conv(x, 1000), 13, 1, "VALID"), [1, 2])
    return {"input_1": image}, {"logits": logits, "predictions": tf.nn.softmax(logits)}


MODELS: dict[str, Keras | Session] = {
    "resnet50": application("ResNet50", 224, "predictions"),
    "squeezenet": Session(squeezenet, partial(photos, 224)),
    "bert": Keras(partial(keras_bert, 2, 96, 4), sentences),
    "bert_session": Session(partial(session_bert, 2, 96, 4), sentences),
    "minilm": Keras(partial(keras_bert, 6, 384, 12), sentences),
    "minilm_session": Session(partial(session_bert, 6, 384, 12), sentences),
    "convnext_tiny": application("ConvNeXtTiny", 64),
    "densenet121": application("DenseNet121"),
    "efficientnet_b0": application("EfficientNetB0"),
    "efficientnet_v2_b0": application("EfficientNetV2B0"),
    "inception_v3": application("InceptionV3", 139),
    "mobilenet": application("MobileNet", alpha=0.5),
    "mobilenet_v2": application("MobileNetV2"),
    "mobilenet_v3_small": application("MobileNetV3Small"),
    "nasnet_mobile": application("NASNetMobile"),
    "resnet50_v2": application("ResNet50V2"),
    "xception": application("Xception"),
}
