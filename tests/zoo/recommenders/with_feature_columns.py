"""Wide & Deep on census-like records, from feature columns, as TensorFlow 2 and 1 save it."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from .. import Arrays
from . import saving
from .saving import random

v1, columns = tf.compat.v1, tf.feature_column

EDUCATION = ["Bachelors", "HS-grad", "11th", "Masters", "Doctorate"]
WORK = ["Private", "Self-emp", "Federal-gov", "Local-gov"]
JOBS = ["Sales", "Tech-support", "Craft-repair", "Exec-managerial", "Farming-fishing", "Ärztin"]


def _columns(work: Any) -> tuple[list[Any], list[Any]]:
    """The wide ones and the deep ones."""
    age = columns.numeric_column("age")
    hours = columns.numeric_column("hours", default_value=40.0)
    ages = columns.bucketized_column(age, [18, 25, 30, 40, 50, 65])
    education = columns.categorical_column_with_vocabulary_list("education", EDUCATION)
    jobs = columns.categorical_column_with_hash_bucket("jobs", 1000)
    region = columns.categorical_column_with_identity("region", 10, default_value=0)
    items = columns.categorical_column_with_hash_bucket("items", 2000, tf.int64)
    weighted = columns.weighted_categorical_column(items, "counts")
    crosses = [
        columns.crossed_column(["education", "jobs"], 1000),
        columns.crossed_column([ages, education, "jobs"], 5000),
    ]
    deep = [
        age,
        hours,
        *map(columns.indicator_column, [education, work, region]),
        columns.embedding_column(jobs, 8),
        columns.embedding_column(weighted, 8, combiner="sqrtn"),
        columns.embedding_column(crosses[0], 4, combiner="sum"),
    ]
    return [ages, education, work, jobs, weighted, *crosses], deep


def _record() -> bytes:
    def some(values: list[Any], most: int) -> list[Any]:
        return list(random.choice(values, random.integers(0, most + 1)))

    def texts(values: list[str], most: int) -> Any:
        chosen = [text.encode() for text in some([*values, "unheard of"], most)]
        return tf.train.Feature(bytes_list=tf.train.BytesList(value=chosen))

    def floats(values: Any) -> Any:
        return tf.train.Feature(float_list=tf.train.FloatList(value=values))

    def integers(values: Any) -> Any:
        return tf.train.Feature(int64_list=tf.train.Int64List(value=values))

    items = some(list(range(-50, 5000)), 4)
    features = {
        "age": floats([random.integers(15, 80)]),
        "education": texts(EDUCATION, 1),
        "work": texts(WORK, 1),
        "jobs": texts(JOBS, 3),
        "region": integers(some(list(range(12)), 2)),
        "items": integers(items),
        "counts": floats(random.random(len(items)) + 0.5),
        "unused": floats([1, 2]),
    }
    if random.random() < 0.7:
        features["hours"] = floats([random.random() * 60])
    example = tf.train.Example(features=tf.train.Features(feature=features))
    return bytes(example.SerializeToString(deterministic=True))


def _records(batch: int) -> Any:
    return np.array([_record() for _ in range(batch)], object)


def _weights(shape: Any) -> Any:
    return saving.seeded(shape) * np.float32(0.3)


def wide_deep(folder: Path) -> list[tuple[str, Arrays]]:
    # Here TensorFlow would not copy a vocabulary file into the model.
    work = columns.categorical_column_with_vocabulary_list("work", WORK, num_oov_buckets=2)
    wide, deep = _columns(work)
    layers = tf.keras.layers
    model = tf.Module()
    model.wide = tf.keras.Sequential(
        [layers.DenseFeatures(list(map(columns.indicator_column, wide))), layers.Dense(1)]
    )
    model.deep = tf.keras.Sequential(
        [layers.DenseFeatures(deep), layers.Dense(64, "relu"), layers.Dense(1)]
    )

    def predict(examples: Any) -> dict[str, Any]:
        features = tf.io.parse_example(examples, columns.make_parse_example_spec(wide + deep))
        logits = model.wide(features) + model.deep(features)
        return {"logits": logits, "probability": tf.sigmoid(logits)}

    serve = tf.function(predict).get_concrete_function(tf.TensorSpec([None], tf.string, "examples"))
    for variable in model.variables:
        variable.assign(_weights(variable.shape))
    tf.saved_model.save(model, str(folder), serve)
    return [("serving_default", {"examples": _records(batch)}) for batch in saving.BATCHES]


def wide_deep_tf1(folder: Path) -> list[tuple[str, Arrays]]:
    """With the signatures of an estimator: classification, regression and predict."""
    with tf.Graph().as_default(), v1.Session() as session:
        v1.disable_resource_variables()
        vocabulary = folder.parent / "work.txt"
        vocabulary.write_text("\n".join(WORK) + "\n")
        wide, deep = _columns(
            columns.categorical_column_with_vocabulary_file(
                "work", str(vocabulary), num_oov_buckets=2
            )
        )
        examples = v1.placeholder(tf.string, [None], "input_example_tensor")
        features = v1.parse_example(examples, columns.make_parse_example_spec(wide + deep))
        hidden = v1.feature_column.input_layer(features, deep)
        for index, units in enumerate([64, 1]):
            hidden = tf.nn.relu(hidden) if index else hidden
            kernel = v1.get_variable(f"kernel{index}", [hidden.shape[1], units])
            hidden = v1.nn.xw_plus_b(hidden, kernel, v1.get_variable(f"bias{index}", [units]))
        logits = hidden + v1.feature_column.linear_model(features, wide)
        both = tf.concat([tf.zeros_like(logits), logits], -1)
        scores, logistic = tf.nn.softmax(both), tf.sigmoid(logits)
        classes = tf.tile(tf.as_string(tf.range(2))[None], [tf.shape(scores)[0], 1])
        class_ids = tf.argmax(both, -1)[:, None]
        predictions = {
            "logits": logits,
            "logistic": logistic,
            "probabilities": scores,
            "class_ids": class_ids,
            "classes": tf.as_string(class_ids),
        }
        for variable in v1.global_variables():
            session.run(variable.initializer, {variable.initial_value: _weights(variable.shape)})
        saved = v1.saved_model
        classify = saved.classification_signature_def(examples, classes, scores)
        builder = saved.Builder(str(folder))
        builder.add_meta_graph_and_variables(
            session,
            ["serve"],
            {
                "serving_default": classify,
                "classification": classify,
                "regression": saved.regression_signature_def(examples, logistic),
                "predict": saved.predict_signature_def({"examples": examples}, predictions),
            },
            v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS),
            main_op=v1.tables_initializer(),
        )
        builder.save()
    return [
        *(("serving_default", {"inputs": _records(batch)}) for batch in saving.BATCHES),
        ("regression", {"inputs": _records(7)}),
        ("predict", {"examples": _records(7)}),
    ]


if __name__ == "__main__":
    saving.main(wide_deep, wide_deep_tf1)
