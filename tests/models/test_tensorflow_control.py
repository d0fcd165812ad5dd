"""TensorFlow's calls, branches, loops and lists: as functions, and frozen into Switch and Merge."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tensorflow_cases import check, check_saved, floats, ints, load, work
from zoo.agreement import check_outputs

both_forms = pytest.mark.parametrize("frozen", [False, True], ids=["functions", "frozen"])
v1 = tf.compat.v1


@both_forms
@pytest.mark.parametrize("n", [-1, 1, 2])
def test_branches(frozen, n):
    def all_of(x, n):
        def nested():
            return tf.cond(n > 1, lambda: x[:1], lambda: tf.ones([5, 3])), x + 1

        results = [tf.cond(n > 0, nested, lambda: (x * 2, tf.exp(x)))]
        results.append(tf.cond(tf.reduce_sum(results[0][0]) > 0, lambda: 1, lambda: 2))
        if not frozen:
            results.append(tf.switch_case(n, [lambda k=k: x * k for k in range(4)]))
        return results

    check(all_of, floats(2, 3), ints(n), frozen=frozen)


@both_forms
@pytest.mark.parametrize("n", [0, 4])
def test_loops(frozen, n):
    weights = floats(3, 3)

    def all_of(x, n):
        def inner(i, y):
            y = tf.while_loop(
                lambda j, _: j < i, lambda j, z: (j + 1, tf.tanh(z @ weights)), (0, y)
            )
            return i + 1, tf.cond(i % 2 == 0, lambda: y[1] + x, lambda: -y[1])

        grown = tf.while_loop(
            lambda y: tf.shape(y)[0] < n,
            lambda y: [tf.concat([y, y + 1], 0)],
            [x],
            [tf.TensorShape([None, 3])],
        )
        return tf.while_loop(lambda i, _: i < n, inner, (0, x)), grown

    check(all_of, floats(2, 3), ints(n), frozen=frozen)


@both_forms
def test_lists(frozen):
    def all_of(x):
        array = tf.TensorArray(tf.float32, 0, dynamic_size=True).write(0, x).write(1, x * 2)
        return [
            tf.map_fn(lambda row: row[::-1] + tf.reduce_sum(row), x),
            tf.scan(lambda total, row: total * 0.5 + row, x),
            [array.stack(), array.concat(), array.read(1), array.size(), array.gather([1, 1, 0])],
        ]

    check(all_of, floats(5, 3), frozen=frozen)


def test_a_list_of_no_items():
    check(lambda x: tf.map_fn(tf.exp, x), floats(0, 3))


def test_assertions_are_left_out():
    def checked(x):
        with tf.control_dependencies([tf.debugging.assert_less(x, 100.0)]):
            return tf.nn.relu(x)

    assert work(check(checked, floats(4))) == ["Relu"]


def test_keras_recurrent_layers(tmp_path):
    keras.utils.set_random_seed(0)
    layers = keras.layers
    ids = keras.Input((None,), dtype="int32", name="ids")
    x = layers.Embedding(20, 6)(ids)
    x = layers.Bidirectional(layers.LSTM(5, return_sequences=True))(x)
    keras.Model(ids, layers.GRU(4)(x)).export(tmp_path, verbose=False)
    check_saved(tmp_path, {"ids": ints([[3, 1, 19, 7], [5, 2, 0, 0]])})


@pytest.fixture
def old_control_flow():
    v1.disable_control_flow_v2()
    with tf.Graph().as_default(), v1.Session() as session:
        yield session
    v1.enable_control_flow_v2()


def test_tensorflow_1(old_control_flow):
    x = v1.placeholder(tf.float32, (None, 3), "x")
    training = v1.placeholder_with_default(False, (), "training")
    y = tf.cond(training, lambda: tf.nn.dropout(x, 0.5), lambda: x)
    y = tf.scan(lambda total, row: tf.cond(row[0] > 0, lambda: total + row, lambda: -total), y)
    y = tf.identity(tf.map_fn(tf.tanh, y), "y")
    graph = old_control_flow.graph.as_graph_def()
    assert {"Enter", "Switch", "TensorArrayV3", "RandomUniform"} <= {n.op for n in graph.node}
    model = load(graph, outputs=["y"])
    assert [port.name for port in model.signature.inputs] == ["x"]
    for rows in floats(6, 3), np.abs(floats(1, 3)):
        check_outputs(model.run({"x": rows}), {"y": old_control_flow.run(y, {x: rows})})
