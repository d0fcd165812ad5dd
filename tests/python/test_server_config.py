"""Auto-complete, warm-up samples and the rest of a config's settings."""

import numpy as np
import pytest
from google.protobuf import text_format
from onnx import helper
from tritonclient.grpc import model_config_pb2

from cli_models import identity, model, tensor
from repository_files import answer, constant, folder
from server_models import affine, pair
from serving import json_request, serve_repository

BATCHED = affine(["n", 3])
LISTED = "".join(
    f'{side} {{ name: "{name}" data_type: TYPE_FP32 dims: [-1, 3] }}\n'
    for side, name in (("input", "x"), ("output", "y"))
)
BACKENDS = {
    **folder("onnxruntime", BATCHED),
    **folder("listed", BATCHED, f'backend: "onnxruntime"\n{LISTED}'),
    **{
        k: v
        for b in ("openvino", "pytorch", "tensorflow")
        for k, v in folder(b, BATCHED, f'backend: "{b}"').items()
    },
}


def rows(server, name, count):
    return server.post(name, json_request(x=np.zeros((count, 3), np.float32)))


def batch_sizes(server):
    names = ["onnxruntime", "listed", "openvino", "pytorch", "tensorflow"]
    return [server.client.get_model_config(name)["max_batch_size"] for name in names]


def test_tritonserver_completes_by_each_backends_rules(build_dir, tmp_path):
    with serve_repository(build_dir / "tritonserver", tmp_path, BACKENDS) as server:
        assert batch_sizes(server) == [4, 0, 0, 0, 4]
        config = server.client.get_model_config("onnxruntime")
        assert config["dynamic_batching"]["preferred_batch_size"] == [4]
        assert [(g["kind"], g["count"]) for g in config["instance_group"]] == [("KIND_CPU", 2)]
        assert "max_batch_size 4" in rows(server, "onnxruntime", 5).error(400)
        assert server.client.get_model_metadata("openvino")["inputs"][0]["shape"] == [-1, -1]
        assert rows(server, "openvino", 5).status == 200


@pytest.mark.parametrize("size", [0, 1, 8])
def test_the_default_batch_size(kiln_program, tmp_path, size):
    flag = f"--backend-config=default-max-batch-size={size}"
    with serve_repository(kiln_program, tmp_path, BACKENDS, flag) as server:
        assert batch_sizes(server) == [size, 0, size, size, size]
        assert ("dynamic_batching" in server.client.get_model_config("onnxruntime")) == (size > 1)
        assert rows(server, "onnxruntime", 9).status == (400 if size else 200)


def test_without_auto_complete_errors_give_what_is_missing(kiln_program, tmp_path):
    files = BACKENDS | folder("no_backend", BATCHED, LISTED)
    files |= folder("no_dims", BATCHED, 'backend: "pytorch" input { name: "x" }')
    block = 'input { name: "x" data_type: TYPE_FP32 dims: [-1, 3] }'
    with serve_repository(
        kiln_program, tmp_path, files, "--disable-auto-complete-config"
    ) as server:
        assert rows(server, "listed", 9).status == 200
        assert "there is no config.pbtxt" in rows(server, "onnxruntime", 1).error(503)
        assert 'add: backend: "onnxruntime"' in rows(server, "no_backend", 1).error(503)
        assert f"add: {block}" in rows(server, "openvino", 1).error(503)
        assert f"write: {block}" in rows(server, "no_dims", 1).error(503)


def test_a_named_config_goes_first(kiln_program, tmp_path):
    files = folder("m", BATCHED, "max_batch_size: 2") | {"m/configs/big.pbtxt": "max_batch_size: 9"}
    files |= folder("plain", constant(1))
    with serve_repository(kiln_program, tmp_path, files, "--model-config-name=big") as server:
        assert rows(server, "m", 9).status == 200
        assert answer(server, "plain") == 1


def lookup():
    """Fails on an index other than 0 or 1, which shows what data a warm-up used."""
    ends = [tensor("i", np.int64, ["n"])], [tensor("y", np.float32, ["n"])]
    return model([helper.make_node("Gather", ["t", "i"], ["y"])], *ends, t=np.float32([5, 6]))


def sample(source, dims="[1]", name="i", batch=2):
    return (
        f'max_batch_size: 2\nmodel_warmup {{ name: "s" batch_size: {batch} count: 2\n'
        f'inputs {{ key: "{name}" value {{ dims: {dims} {source} }} }} }}'
    )


FILE = 'input_data_file: "raw"'
SAMPLES = {
    "zero": (sample("zero_data: true data_type: TYPE_INT64"), None, None),
    "random": (sample("random_data: true"), None, None),
    "file": (sample(FILE), np.int64([1, 9]), None),
    "bad_data": (sample(FILE), np.int64([9]), "line 2: model_warmup 's': "),
    "short": (sample(FILE), np.int32([1]), "line 3: model_warmup input 'i': warmup/raw"),
    "absent": (sample(FILE), None, "warmup/raw"),
    "no_source": (sample(""), None, "write: zero_data: true"),
    "dims": (sample("zero_data: true", "[2, 1]"), None, "write: data_type: TYPE_INT64 dims: [1]"),
    "name": (sample("zero_data: true", name="j"), None, "names input 'j', but the model has 'i'"),
    "batch": (sample("zero_data: true", batch=3), None, "write: batch_size: 2"),
}


def with_default():
    """y = x + bias, where the model has a bias of its own."""
    inputs = [tensor(name, np.float32, [1, 3]) for name in ("x", "bias")]
    nodes = [helper.make_node("Add", ["x", "bias"], ["y"])]
    return model(nodes, inputs, [tensor("y", np.float32, [1, 3])], bias=np.float32([[1, 1, 1]]))


def scaled():
    inputs = [tensor("x", np.float32, ["n", 3]), tensor("scale", np.float32, [])]
    nodes = [helper.make_node("Mul", ["x", "scale"], ["y"])]
    return model(nodes, inputs, [tensor("y", np.float32, ["n", 3])])


@pytest.fixture(scope="module")
def server(kiln_program, tmp_path_factory):
    text = sample(FILE, "[2]", "x")
    files = {
        **folder("text", identity(object, ["n", 2]), text),
        "text/warmup/raw": b"\x01\0\0\0a\x02\0\0\0bc",
        **folder(
            "default", with_default(), 'input { name: "x" } input { name: "bias" optional: 1 }'
        ),
        **folder("flag", scaled(), "max_batch_size: 4"),
        **folder("ordered", pair(), 'backend: "pytorch" input [{ name: "p" }, { name: "q" }]'),
    }
    for name, (config, raw, _) in SAMPLES.items():
        files |= folder(name, lookup(), config)
        files |= {} if raw is None else {f"{name}/warmup/raw": raw.tobytes()}
    with serve_repository(kiln_program, tmp_path_factory.mktemp("models"), files) as running:
        yield running


@pytest.mark.parametrize("name", SAMPLES)
def test_warm_up_samples(server, name):
    if words := SAMPLES[name][2]:
        assert words in server.get(f"/v2/models/{name}").error(503)
    else:
        assert (
            server.client.get_inference_statistics(name)["model_stats"][0]["execution_count"] == 0
        )


def test_a_warm_up_file_of_strings(server):
    assert server.client.is_model_ready("text"), server.log


def test_an_optional_input(server):
    x = np.float32([[1, 2, 3]])
    assert server.infer("default", {"x": x}).as_numpy("y").tolist() == [[2, 3, 4]]
    assert server.infer("default", {"x": x, "bias": x}).as_numpy("y").tolist() == [[2, 4, 6]]


def test_a_scalar_beside_a_batch_has_no_batch_dimension(server):
    shapes = [item["shape"] for item in server.client.get_model_metadata("flag")["inputs"]]
    assert shapes == [[-1, 3], []]
    reply = server.post("flag", json_request(x=np.ones((2, 3), np.float32), scale=np.float32(3)))
    assert reply.outputs()["y"]["data"] == [3] * 6


def test_torchscripts_names_go_by_their_order(server):
    result = server.infer("ordered", {"p": np.float32([[1, 2]]), "q": np.float32([[3, 4]])})
    assert result.as_numpy("d").tolist() == [[3, 4]]


def paths(message):
    """For each field below a message of Triton's schema, text that sets only that."""
    for field in message.fields:
        if field.message_type:
            yield from (f"{field.name} {{ {rest} }}" for rest in ["", *paths(field.message_type)])
        elif field.enum_type:
            yield from (f"{field.name}: {value.name}" for value in field.enum_type.values)
        else:
            yield f"{field.name}: " + ('"a"' if field.type == field.TYPE_STRING else "1")


def test_every_field_of_tritons_schema_is_read(cli, tmp_path):
    texts = list(paths(model_config_pb2.ModelConfig.DESCRIPTOR))
    for index, text in enumerate(texts):
        text_format.Parse(text, model_config_pb2.ModelConfig())
        (tmp_path / f"m{index}/1").mkdir(parents=True)
        (tmp_path / f"m{index}/1/model.onnx").write_bytes(BATCHED.SerializeToString())
        (tmp_path / f"m{index}/config.pbtxt").write_text(text)
    report = cli("check", tmp_path, status=1).stdout
    assert report.count(str(tmp_path) + "/m") >= len(texts) > 200
    assert "unknown field" not in report
    assert ", field " not in report
