"""DeepFM, and each of the layers that prepare features, as Keras 3 exports them."""

from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from .. import Arrays
from . import saving
from .saving import random


def keras_deepfm(folder: Path) -> list[tuple[str, Arrays]]:
    ids = {name: keras.Input((1,), dtype="int32", name=name) for name in saving.SPARSE_FIELDS}
    numbers = {name: keras.Input((1,), name=name) for name in saving.DENSE_FIELDS}
    hashed = [layers.Hashing(saving.BUCKETS)(each) for each in ids.values()]

    def embed(width: int) -> Any:
        rows = [layers.Embedding(saving.BUCKETS, width)(each) for each in hashed]
        return layers.Concatenate(axis=1)(rows)

    dense = layers.Concatenate()(list(numbers.values()))
    first_order = ops.sum(embed(1), axis=1) + layers.Dense(1)(dense)
    vectors = embed(saving.EMBEDDING)
    pairs = ops.square(ops.sum(vectors, axis=1)) - ops.sum(ops.square(vectors), axis=1)
    hidden = layers.Concatenate()([layers.Flatten()(vectors), dense])
    for units in saving.HIDDEN:
        hidden = layers.Dense(units, "relu")(hidden)
    logit = first_order + 0.5 * ops.sum(pairs, axis=1, keepdims=True) + layers.Dense(1)(hidden)
    model = keras.Model(ids | numbers, {"click": ops.sigmoid(logit)})
    model.set_weights([saving.seeded(weights.shape) for weights in model.get_weights()])
    model.export(folder, verbose=False)
    return [("serving_default", saving.clicks(batch)) for batch in saving.BATCHES]


WORDS = ["the", "quick", "brown", "fox", "jumps", "over", "lazy", "dogs", "größe"]


def _features(batch: int) -> Arrays:
    def sentence() -> str:
        words = random.choice([*WORDS, "THE", "Fox,", "cat!", " ", "\t"], random.integers(0, 9))
        return " ".join(words)

    return {
        "word": saving.strings(random.choice([*WORDS, "", "other", "rare"], (batch, 3))),
        "number": random.integers(-2, 12, (batch, 3)),
        "real": random.normal(0, 2, (batch, 2)).astype(np.float32),
        "text": saving.strings([[sentence()] for _ in range(batch)]),
    }


def keras_preprocessing(folder: Path) -> list[tuple[str, Arrays]]:
    word = keras.Input((3,), dtype="string", name="word")
    number = keras.Input((3,), dtype="int64", name="number")
    real = keras.Input((2,), name="real")
    text = keras.Input((1,), dtype="string", name="text")
    vocabulary = folder.parent / "words.txt"
    vocabulary.write_text("\n".join(WORDS), "utf-8")
    index = layers.StringLookup(vocabulary=WORDS)(word)
    bucket = layers.Discretization([-1.0, 0.0, 0.5, 2.0])(real)
    weighted = layers.TextVectorization(output_mode="tf_idf")
    weighted.adapt([" ".join(WORDS[i:]) for i in range(5)])
    outputs = {
        "string_index": index,
        "string_buckets": layers.StringLookup(vocabulary=WORDS, num_oov_indices=3, mask_token="")(
            word
        ),
        "string_file": layers.StringLookup(vocabulary=str(vocabulary))(word),
        "string_inverse": layers.StringLookup(vocabulary=WORDS, invert=True)(index),
        "string_multi_hot": layers.StringLookup(vocabulary=WORDS, output_mode="multi_hot")(word),
        "integer_index": layers.IntegerLookup(vocabulary=[7, 3, 5], num_oov_indices=2)(number),
        "integer_count": layers.IntegerLookup(vocabulary=[7, 3, 5], output_mode="count")(number),
        "hash": layers.Hashing(100)(word),
        "hash_masked": layers.Hashing(100, mask_value="")(word),
        "hash_salted": layers.Hashing(100, salt=[133, 137])(number),
        "crossed": layers.HashedCrossing(50)((word[:, :1], number[:, :1])),
        "crossed_one_hot": layers.HashedCrossing(9, "one_hot")((word[:, :1], number[:, :1])),
        "bucket": bucket,
        "one_hot": layers.CategoryEncoding(5, "one_hot")(bucket),
        "multi_hot": layers.CategoryEncoding(5, "multi_hot")(bucket),
        "count": layers.CategoryEncoding(5, "count")(bucket),
        "tokens": layers.TextVectorization(vocabulary=WORDS)(text),
        "tokens_padded": layers.TextVectorization(vocabulary=WORDS, output_sequence_length=4)(text),
        "bigrams": layers.TextVectorization(
            vocabulary=[*WORDS, "the fox", "lazy dogs"], ngrams=2, output_mode="count"
        )(text),
        "characters": layers.TextVectorization(vocabulary=list("abefoxö"), split="character")(text),
        "tf_idf": weighted(text),
    }
    inputs = {"word": word, "number": number, "real": real, "text": text}
    keras.Model(inputs, outputs).export(folder, verbose=False)
    return [("serving_default", _features(batch)) for batch in saving.BATCHES]


if __name__ == "__main__":
    saving.main(keras_deepfm, keras_preprocessing)
