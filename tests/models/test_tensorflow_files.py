"""What surrounds TensorFlow's operators: signatures, variables, names, and files that are wrong."""

import re
import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf

import kiln
from tensorflow_cases import check_saved, floats, load, traced
from zoo.agreement import check_outputs

v1 = tf.compat.v1
X = {"x": floats(2, 3)}
ROWS = tf.TensorSpec([None, 3], name="x")


def refusal(source, **options):
    with pytest.raises(kiln.KilnError) as caught:
        load(source, **options)
    return str(caught.value)


def names(ports):
    return [port.name for port in ports]


# ---- SavedModels ----


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    module = tf.Module()
    module.weights, module.count = tf.Variable(floats(3, 4)), tf.Variable(0.0)
    module.labels = tf.Variable(["", "bowl", "x" * 300])
    module.flags = tf.Variable([True, False, True])
    module.unused = tf.Variable(np.ones(3, np.complex64))
    functions = {
        "serving_default": lambda x: {"y": x @ module.weights},
        "label": lambda x: {"y": tf.gather(module.labels, tf.argmax(x, 1)), "z": module.flags},
        "counts": lambda x: {"y": x + module.count.assign_add(1)},
        "assigns": lambda x: {"y": [module.count.assign(1), x][1]},
        "exotic": lambda x: {"y": tf.math.lgamma(tf.math.digamma(x)) + tf.math.lgamma(x)},
    }
    signatures = {key: tf.function(f, [ROWS], autograph=False) for key, f in functions.items()}
    folder = tmp_path_factory.mktemp("saved")
    tf.saved_model.save(module, str(folder), signatures)
    return folder


def test_signatures(saved):
    model = check_saved(saved, X)
    assert model.format == "savedmodel"
    assert list(model.signatures) == ["serving_default", "label"]
    assert model.signature.method == "tensorflow/serving/predict"
    assert model.signature.inputs[0].aliases == ("serving_default_x:0",)
    check_outputs(model.run({"serving_default_x:0": X["x"]}), model.run(X))
    check_saved(saved, X, "label")
    assert list(load(saved / "saved_model.pb", signature="label").signatures) == ["label"]


@pytest.mark.parametrize(
    ("signature", "message"),
    [
        ("counts", "AssignAddVariableOp"),
        ("assigns", "cannot keep state between requests"),
        ("exotic", "Digamma (TensorFlow, 1 node), Lgamma (TensorFlow, 2 nodes)"),
        ("other", "signatures are 'serving_default', 'assigns', 'counts', 'exotic', 'label'"),
    ],
)
def test_signatures_that_are_refused(saved, signature, message):
    assert message in refusal(saved, signature=signature)


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("variables/variables.data-00000-of-00001", lambda b: b"?" + b[1:], "match its checksum"),
        ("variables/variables.data-00000-of-00001", lambda b: b[:20], "it has only 20"),
        ("variables/variables.index", lambda b: b[:30] + b"?" + b[31:], "match its checksum"),
        ("variables/variables.index", lambda b: b[:-9], "truncated"),
        ("variables/variables.index", None, "expected the file variables/variables.index"),
        ("saved_model.pb", lambda b: b[:900], "not a whole SavedModel"),
    ],
)
def test_damage(saved, tmp_path, file, damage, message):
    path = shutil.copytree(saved, tmp_path / "copy") / file
    if damage is None:
        path.unlink()
    elif file.endswith("00001"):
        reader = tf.train.load_checkpoint(str(saved / "variables/variables"))
        weights = reader.get_tensor("weights/.ATTRIBUTES/VARIABLE_VALUE").tobytes()
        start = path.read_bytes().index(weights)
        message = message.replace("20", str(start + 20))
        path.write_bytes(path.read_bytes()[:start] + damage(path.read_bytes()[start:]))
    else:
        path.write_bytes(damage(path.read_bytes()))
    assert message in refusal(tmp_path / "copy")


def test_no_signature(tmp_path):
    tf.saved_model.save(tf.Module(), str(tmp_path))
    assert "it has no signature" in refusal(tmp_path)


def test_shards_and_defaults(tmp_path):
    module = tf.Module()
    two = tf.constant(2.0)
    module.parts = [tf.Variable(floats(3, 30)) for _ in range(3)]

    @tf.function(input_signature=[ROWS, tf.TensorSpec([], name="scale")], autograph=False)
    def serve(x, scale=two):
        return {"y": x @ tf.add_n(module.parts) * scale}

    policy = tf.train.experimental.MaxShardSizePolicy(500)
    options = tf.saved_model.SaveOptions(experimental_sharding_callback=policy)
    tf.saved_model.save(module, str(tmp_path), serve, options)
    assert len(list(tmp_path.glob("variables/*.data-*"))) > 2
    model = check_saved(tmp_path, X | {"scale": np.float32(3)})
    check_outputs(model.run(X), {"y": serve(X["x"])["y"].numpy()})


@pytest.mark.parametrize("resource", [False, True])
def test_tensorflow_1(tmp_path, resource):
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, (None, 3))
        options = {"initializer": v1.random_normal_initializer(), "use_resource": resource}
        wide = v1.get_variable(
            "w", (3, 9000), partitioner=v1.fixed_size_partitioner(3, 1), **options
        )
        local = v1.get_variable("l", initializer=np.arange(9000, dtype="f"), collections=[])
        y = tf.matmul(x, wide) + local * v1.get_variable("b", (), **options)
        session.run([v1.global_variables_initializer(), local.initializer])
        builder = v1.saved_model.Builder(str(tmp_path / "model"))
        signatures = {"scores": v1.saved_model.predict_signature_def({"x": x}, {"y": y})}
        builder.add_meta_graph_and_variables(session, ["train"])
        builder.add_meta_graph(["serve", "cpu"], signatures, main_op=local.initializer)
        builder.save()
        want = {"y": session.run(y, {x: X["x"]})}
        graph = session.graph.as_graph_def()
    check_outputs(load(tmp_path / "model", tags="cpu,serve").run(X), want)
    assert "tags 'serve'; the model has 'train', 'serve,cpu'" in refusal(tmp_path / "model")
    assert "the graph is not frozen" in refusal(graph, outputs=[y.name])


def test_keras(tmp_path):
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((3,), name="x"), keras.layers.Dense(64, "relu")])
    model.export(tmp_path / "exported", verbose=False)
    loaded = check_saved(tmp_path / "exported", X)
    packed = loaded.memory()["packed_bytes"]
    loaded.run(X, signature="serve")
    assert loaded.memory()["packed_bytes"] == packed > 0, "the two signatures are not one graph"
    assert "serve_x:0" in loaded.signatures["serve"].inputs[0].aliases

    for name in "model.keras", "model.h5":
        model.save(tmp_path / name)
        assert re.search(r"a Keras file.*\.export\(", refusal(tmp_path / name))
    prefix = tf.train.Checkpoint(step=tf.Variable(1)).save(str(tmp_path / "weights/step"))
    for path in f"{prefix}.index", tmp_path / "weights":
        assert "checkpoint, which holds only weights" in refusal(path)


def test_an_asset_is_looked_for_only_in_the_models_folder(tmp_path):
    secret, folder = tmp_path / "secret", tmp_path / "model"
    secret.write_text("a\nb\n")
    (folder / "assets").mkdir(parents=True)
    for name in str(secret), "../../secret", "..\\..\\secret":
        path = folder / "graph.pb"
        path.write_bytes(tables_from(name, 1).SerializeToString())
        with pytest.raises(kiln.KilnError, match=r"model/assets/secret': No such file"):
            kiln.Model(path)


def test_an_asset_is_not_read_without_end(tmp_path):
    (tmp_path / "assets").mkdir()
    (tmp_path / "assets/words").write_text("x" * 100_000)
    path = tmp_path / "graph.pb"
    path.write_bytes(tables_from("words", 60).SerializeToString())
    assert kiln.Model(path, outputs=["size"]).run({})["size"] == 1
    path.write_bytes(tables_from("words", 100).SerializeToString())
    with pytest.raises(kiln.KilnError, match="too large a graph"):
        kiln.Model(path)


def tables_from(name, count):
    with tf.Graph().as_default() as built:
        table = tf.raw_ops.HashTableV2(key_dtype=tf.string, value_dtype=tf.int64)
        columns = {"key_index": -2, "value_index": -1}
        fill = tf.raw_ops.InitializeTableFromTextFileV2
        fills = [fill(table_handle=table, filename=name, **columns) for _ in range(count)]
        tf.group(fills, name="init_all_tables")
        tf.raw_ops.LookupTableSizeV2(table_handle=table, name="size")
    return built.as_graph_def()


# ---- Frozen graphs ----


@pytest.fixture(scope="module")
def graph():
    with tf.Graph().as_default() as built:
        x = v1.placeholder(tf.float32, (None, 3), "x")
        v1.placeholder(tf.float32, (), "unused")
        hidden = tf.nn.relu(x - 0.25, "hidden")
        tf.math.top_k(hidden, 2, name="best")
        tf.add(hidden, v1.placeholder(tf.float32, (), "shift"), "y")
    return built.as_graph_def()


def test_ports_are_inferred(graph):
    model = load(graph)
    assert model.format == "graphdef"
    assert names(model.signature.inputs) == ["x", "shift"]
    assert names(model.signature.outputs) == ["best", "best:1", "y"]
    (y,) = model.run({"x:0": X["x"], "shift": np.float32(1)}, ["y:0"]).values()
    np.testing.assert_array_equal(y, np.maximum(X["x"] - 0.25, 0) + 1)


def test_any_tensor_can_be_a_port(graph):
    model = load(graph, inputs=[kiln.TensorInfo("hidden:0")], outputs=["best:1"])
    assert model.signature.inputs == (
        kiln.TensorInfo("hidden:0", "float32", (None, 3), aliases=("hidden",)),
    )
    np.testing.assert_array_equal(
        model.run({"hidden": X["x"]})["best:1"], np.argsort(-X["x"])[:, :2]
    )
    assert "did you mean 'hidden'?" in refusal(graph, outputs=["hiden"])
    assert "has no output 2" in refusal(graph, outputs=["best:2"])


def test_text_form(graph):
    assert "as_text=False" in refusal(str(graph).encode())


def test_tensorflow_lite():
    assert "TensorFlow Lite" in refusal(b"\x1c\0\0\0TFL3" + bytes(24))


def test_deep_graphs_and_cycles():
    deep = v1.GraphDef()
    deep.node.add(name="0", op="Placeholder").attr["dtype"].type = tf.float32.as_datatype_enum
    for i in range(50_000):
        deep.node.add(name=str(i + 1), op="Identity", input=[str(i)])
    check_outputs(load(deep).run({"0": X["x"]}), {"50000": X["x"]})
    deep.node[1].input[0] = "7"
    assert "depends on itself" in refusal(deep)


def test_attributes_and_sizes_are_checked():
    small = traced(lambda x: x + tf.constant([1.0, 1.0, 1.0]), [X["x"]], 1).graph.as_graph_def()
    constant, add = small.node[1:3]
    constant.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(5.0, shape=[3]))
    check_outputs(load(small).run({"x0": X["x"]}), {"Identity": X["x"] + 5})
    add.attr["novel"].b = True
    assert "attribute 'novel' is not supported" in refusal(small)
    constant.attr["value"].tensor.tensor_shape.dim[0].size = 1 << 40
    assert "expand past the limit" in refusal(small)


def test_a_constant_that_is_an_input_of_any_rank():
    with tf.Graph().as_default() as built:
        keys, pair = v1.placeholder(tf.string), v1.placeholder(tf.float32)
        image = tf.ones((1, 2, 2, 1))
        tf.raw_ops.RestoreV2(prefix="", tensor_names=keys, shape_and_slices=keys, dtypes=[1])
        tf.raw_ops.ScaleAndTranslate(
            images=image, size=[4, 4], scale=pair, translation=pair, kernel_type="triangle"
        )
    for name in "RestoreV2", "ScaleAndTranslate":
        assert "must be known when the model loads" in refusal(built.as_graph_def(), outputs=[name])


def test_long_work_at_load_is_refused():
    with tf.Graph().as_default() as built:
        square = tf.ones((700, 700), tf.int32)
        axis = tf.reduce_min(square @ square) - 700
        tf.argmax(v1.placeholder(tf.float32, (2, 3)), axis)
    assert "would take too long" in refusal(built.as_graph_def())


def test_a_function_has_only_its_results_as_outputs():
    function = traced(lambda x: tf.scan(tf.add, x), [X["x"]], 1)
    assert names(load(function.graph.as_graph_def()).signature.outputs) == ["Identity"]
