"""Repositories that were made for AMD Inference Server."""

import shutil

import numpy as np
import pytest

from amd_models import (
    IMAGE,
    MEANS,
    REPOSITORY,
    chain_toml,
    frozen_means,
    graph,
    scaling,
    scaling_toml,
    stage,
    tensor,
    toml,
)
from serving import Server, json_request, serve_repository, write_files

X = np.float32([1, 2, 3])
PBTXT = """name: "older" platform: "onnx_onnxv1"
inputs [ { name: "x" datatype: "FP32" shape: [3] } ]
outputs [ { name: "y" datatype: "FP32" shape: [3] } ]"""


def onnx_toml(name, inputs, outputs):
    return toml(name, "onnx_onnxv1", inputs, outputs)


FILES = REPOSITORY | {
    "older/1/m.onnx": scaling(2),
    "older/config.pbtxt": PBTXT,
    "renamed/1/weights": scaling(2),
    "renamed/settings.toml": "\ufeffowner = 'x'\r\n"
    + scaling_toml("renamed").replace("FP32", "Fp32").replace("\n", "\r\n"),
    "nested/nested/1/m.onnx": scaling(2),
    "nested/nested/config.toml": scaling_toml("nested"),
    "fixed/1/m.onnx": scaling(2, batch=1),
    "fixed/1/labels.txt": "",
    "fixed/config.toml": scaling_toml("fixed"),
    "plain/1/m.onnx": graph("(float[3] x) => (float[3] y) { y = Add(x, x) }"),
    "plain/config.toml": scaling_toml("plain"),
    "mixed/1/m.onnx": graph(
        "(float[n,3] x) => (float[3] y) <int64[1] a = {0}, float k = {2}>"
        "{ s = ReduceSum<keepdims=0>(x, a) y = Mul(s, k) }"
    ),
    "mixed/config.toml": scaling_toml("mixed"),
    "made_up/1/m.onnx": scaling(2),
    "made_up/config.toml": onnx_toml("made_up", [tensor("in", [3])], [tensor("y", [3])]),
    "pooled/1/m.pb": frozen_means(keep_dims=True),
    "pooled/config.toml": toml(
        "pooled", "tensorflow_graphdef", [tensor("input", [2, 2, 3])], [tensor("predict", [3])]
    ),
    "minus/1/m.onnx": graph("(float[n,3] a, float[n,3] b) => (float[n,3] y) { y = Sub(a, b) }"),
    "minus/config.toml": onnx_toml(
        "minus", [tensor("a", [3]), tensor("b", [3])], [tensor("y", [3])]
    ),
    "tritons/1/model.onnx": scaling(2),
    "tritons/pyproject.toml": "[project]\nname = 'other'\n",
}


def answer(server, model, **arrays):
    (output,) = server.post(model, json_request(**arrays)).outputs().values()
    return np.reshape(output["data"], output["shape"]).tolist()


@pytest.fixture(scope="module", params=["kiln", "tritonserver", "amdinfer-server"])
def server(request, build_dir, tmp_path_factory):
    program, root = build_dir / request.param, tmp_path_factory.mktemp("models")
    with serve_repository(program, root, FILES, "--repository-load-existing") as running:
        assert "failed" not in running.log
        yield running


@pytest.mark.parametrize(
    "model", ["scale", "older", "renamed", "nested", "fixed", "plain", "mixed", "made_up"]
)
def test_an_item_of_any_name_is_answered_as_an_item(server, model):
    assert answer(server, model, input0=X) == [2, 4, 6]


@pytest.mark.parametrize("model", ["means", "pooled"])
def test_frozen_graphs(server, model):
    assert answer(server, model, input0=IMAGE) == MEANS.tolist()
    assert answer(server, model, input0=IMAGE.ravel()) == MEANS.tolist()
    assert answer(server, model, x=np.stack([IMAGE, -IMAGE])) == [MEANS.tolist(), (-MEANS).tolist()]
    reply = server.post(model, json_request(x=IMAGE[:1]))
    assert "has shape [1,2,3], but" in reply.error(400)


def test_several_inputs_go_by_name_or_number(server):
    assert answer(server, "minus", b=X, a=3 * X) == [2, 4, 6]
    assert answer(server, "minus", input1=X, input0=3 * X) == [2, 4, 6]
    assert "no input 'c'" in server.post("minus", json_request(c=X, d=X)).error(400)
    two_items = server.post("scale", json_request(input0=X, input1=X))
    assert "send each item in its own request" in two_items.error(400)


def test_a_chain(server):
    assert answer(server, "chain", input0=IMAGE) == (10 * MEANS).tolist()
    assert server.get("/v2/models").json()["models"].count("chain") == 1
    assert not [name for name in server.get("/v2/models").json()["models"] if "/" in name]


def test_other_programs_files_are_left_alone(server):
    assert answer(server, "tritons", x=X[None]) == [[2, 4, 6]]
    assert "model 'renamed': settings.toml: 'owner' has no effect" in server.log


@pytest.mark.parametrize(("program", "output"), [("kiln", "tritons"), ("amdinfer-server", "y")])
def test_the_programs_name_chooses_between_two_configs(build_dir, tmp_path, program, output):
    files = {
        "both/1/model.onnx": scaling(2),
        "both/config.toml": scaling_toml("both"),
        "both/config.pbtxt": 'output { name: "tritons" }',
    }
    flag = "--repository-load-existing"
    with serve_repository(build_dir / program, tmp_path, files, flag) as server:
        assert [*server.post("both", json_request(x=X[None])).outputs()] == [output]


def test_one_chains_folder(kiln_program, tmp_path):
    with Server(kiln_program, write_files(tmp_path, REPOSITORY) / "chain") as server:
        assert answer(server, "chain", x=IMAGE) == (10 * MEANS).tolist()


def test_check_passes_a_good_repository(cli, tmp_path):
    assert "3 of 3 models run" in cli("check", write_files(tmp_path, REPOSITORY)).stdout


GOOD = scaling_toml("bad")
FAULTS = [
    (GOOD.replace("onnx_onnxv1", "vitis_xmodel"), "FPGA, which is not supported; serve the"),
    (GOOD.replace("onnx_onnxv1", "migraphx_mxr"), "serve the ONNX file that it was compiled from"),
    (GOOD.replace("onnx_onnxv1", "amdinfer_cpp"), "native code, which is not supported"),
    (GOOD.replace("onnx_onnxv1", "onnx"), 'the platform is "onnx"; expected tensorflow_graphdef'),
    (GOOD.replace('"bad"', '"other"'), "the name is \"other\", but the folder is 'bad'"),
    (GOOD.replace("[3]", "[4]"), "input 'x' has shape [4] here, but [-1,3] in the model"),
    (GOOD.replace("[3]", "[1.5]"), "config.toml: inputs: shape"),
    (GOOD.replace("[3]", str([1] * 20)), "input 'x' has shape"),
    (GOOD.replace("FP32", "INT8"), 'write: name = "x", datatype = "FP32", shape = [3]'),
    (GOOD.replace("FP32", "float"), "unknown datatype 'FLOAT'"),
    (GOOD.replace("[[outputs]]", "[[outputs]"), "config.toml: line 9"),
    (GOOD[: GOOD.index("[[outputs]]")], "it lists no outputs"),
    ("a." * 50000 + "a = 1", "more than 1024 dots"),
    ("a = " + "[" * 50000, "config.toml: line 1"),
    (chain_toml("bad", second="bad"), "model 1 has that name too"),
    (chain_toml("bad").replace('"means"', '"mean"', 1), "which no output of an earlier model has"),
    (chain_toml("bad"), "means.pb"),
    (chain_toml("bad").replace("means.pb", "../../x.pb"), "leads out of the model's folder"),
    (
        stage("bad", "onnx_onnxv1", "m.mxr", [tensor("x", [3])], [tensor("y", [3])]),
        "'m.mxr' is for MIGraphX",
    ),
]


@pytest.mark.parametrize(("config", "message"), FAULTS, ids=range(len(FAULTS)))
def test_check_names_each_fault(cli, tmp_path, config, message):
    write_files(tmp_path, {"bad/1/m.onnx": scaling(2), "bad/config.toml": config})
    assert message in cli("check", tmp_path, status=1).stdout


def test_two_model_files_are_ambiguous(cli, tmp_path):
    files = {"bad/1/a.onnx": scaling(2), "bad/1/b.onnx": scaling(3), "bad/config.toml": GOOD}
    done = cli("check", write_files(tmp_path, files) / "bad", status=1)
    assert "holds both 'a.onnx' and 'b.onnx'" in done.stdout


def test_monitoring_follows_a_chain_and_takes_orders(build_dir, tmp_path):
    root, spare = tmp_path / "models", write_files(tmp_path / "spare", REPOSITORY)
    root.mkdir()
    flags = ["--model-repository", root, "--repository-monitoring", "--use-polling-watcher"]
    with Server(build_dir / "amdinfer-server", *flags, "--repository-poll-secs=0.05") as server:
        worker = {"model": str(spare / "chain/1/means.pb"), "input_size": 2, "output_classes": 3}
        assert server.post_json("/v2/workers/tfzendnn/load", worker).status == 200
        (spare / "chain").rename(root / "chain")
        server.wait_for("Model chain, version 1: loaded")
        assert answer(server, "chain", x=IMAGE) == (10 * MEANS).tolist()

        write_files(root, {"chain/config.toml": "[[models"})
        server.wait_for("config.toml: line 1")
        assert answer(server, "chain", x=IMAGE) == (10 * MEANS).tolist()

        changed = {"chain/1/scale.onnx": scaling(5), "chain/config.toml": chain_toml("chain", "by")}
        write_files(root, changed)
        server.wait_for("Model chain/scale, version 1: unloaded")
        assert answer(server, "chain", x=IMAGE) == (5 * MEANS).tolist()

        shutil.rmtree(root / "chain")
        server.wait_for("Model chain/by, version 1: unloaded")
        assert server.get("/v2/models").json() == {"models": ["tfzendnn"]}
        assert answer(server, "tfzendnn", x=IMAGE) == MEANS.tolist()
