"""Repositories, versions, config.pbtxt and single files."""

import re

import numpy as np
import pytest
import tritonclient.http as triton
from onnx import helper

from cli_models import embedder, identity, model, tensor
from repository_files import folder
from server_models import affine, pair
from serving import Server, json_request, serve_repository, write_files

BATCHED, FIXED = affine(["n", 3]), affine([1, 3])
ROW = np.float32([[2, 4, 6]])
X, Y = (f'{{ name: "{name}" data_type: TYPE_FP32 dims: [3] }}' for name in "xy")

PYTORCH_TUTORIAL = """
name: "tutorial "
platform: "pytorch_libtorch"
max_batch_size : 0
input [ { name: "input__0" data_type: TYPE_FP32 dims: [ 3 ] reshape { shape: [ 1, 3 ] } } ]
output [ { name: "output__0" data_type: TYPE_FP32 dims: [ 1, 3 ,1, 1] reshape { shape: [1, 3] } } ]
"""
SPELLINGS = """\ufeff# saved on Windows\r
max_batch_size: 0x2, backend: 'onnx' "runtime";\r
input < name: "a", data_type: 11, dims: 1 dims: 2 reshape: { shape: 2 } optional: 0 >\r
input { name: "b" dims: [2] }\r
output: [ { name: "d" }, ]\r
"""
IGNORED = """dynamic_batching { max_queue_delay_microseconds: 100 }
instance_group [ { count: 2 kind: KIND_GPU gpus: 0 } ]
parameters: [ { key: "NUM_STREAMS" value: { string_value: "2" } },
              { key: "enable_mem_arena" value: { string_value: "0" } },
              { key: "intra_op_thread_count" value: { string_value: "1" } },
              { key: "kiln.precision" value: { string_value: "f32" } } ]
input { name: "x" allow_ragged_batch: 1 }
optimization { priority: PRIORITY_MAX graph { level: 1 } }
"""

# For each name: the model, its config, and what the error must say.
BROKEN = {
    "batch_twice": (
        BATCHED,
        'max_batch_size: 16\ninput { name: "x" data_type: TYPE_FP32 dims: [-1, 3] }',
        "line 2: input 'x' has shape [-1,-1,3] here, with the first -1 that max_batch_size adds, "
        f"but [-1,3] in the model; write: input {X}",
    ),
    "fixed_batch": (FIXED, "max_batch_size: 8", "does not start with a free size; write: max_b"),
    "type": (FIXED, 'input { name: "x" data_type: TYPE_INT8 }', "TYPE_INT8 here, but float32 in"),
    "name": (FIXED, 'input { name: "in" }', "no input 'in'; it has 'x'; write: input { name: \"x"),
    "twice": (FIXED, 'input { name: "x" }\ninput { name: "x" }', "line 2: input 'x' is listed tw"),
    "unlisted": (pair(), 'input { name: "a" }', "also needs input 'b'; add: input { name: \"b\""),
    "reshape": (FIXED, 'input { name: "x" dims: 4 reshape { shape: [1, 3] } }', "as many elements"),
    "renamed": (FIXED, 'name: "other"', "folder is 'renamed'"),
    "placeholder": (FIXED, "\nmax_batch_size: ${size}", "line 2, field max_batch_size: the place"),
    "typo": (FIXED, "max_batchsize: 1", "line 1: unknown field 'max_batchsize'"),
    "ragged": (FIXED, "batch_input { }", "'batch_input' is not supported"),
    "no_steps": (FIXED, 'platform: "ensemble"', "an ensemble needs steps"),
    "backend": (FIXED, 'backend: "onnx"', 'write: backend: "onnxruntime"'),
    "instances": (FIXED, "instance_group { count: -1 }", "write: count: 1"),
    "python": (FIXED, 'backend: "python"', '"python" models are not supported'),
    "precision": (FIXED, 'parameters { key: "kiln.precision" value { string_value: "f9" } }', "f9"),
    "parameter": (FIXED, 'parameters { key: "kiln.treads" }', "'kiln.treads' is not supported"),
    "labels": (FIXED, 'output { name: "y" label_filename: "none.txt" }', "none.txt"),
    "outside": (FIXED, 'default_model_filename: "../../fixed/1/model.onnx"', "leads out of"),
    "no_version": (FIXED, "version_policy { specific { versions: 2 } }", "versions: [1]"),
    "truncated": (FIXED.SerializeToString()[:-30], "", "truncated"),
}


def gather_far():
    """Fails on any input that is shorter than 1000."""
    ends = [tensor("x", np.float32, [1, "n"])], [tensor("y", np.float32, [1])]
    return model([helper.make_node("Gather", ["x", "i"], ["y"], axis=1)], *ends, i=np.int64(999))


@pytest.fixture(scope="module")
def server(kiln_program, tmp_path_factory):
    files = {
        **folder("free", BATCHED),
        **folder("fixed", FIXED),
        **folder("vector", affine(["n"])),
        **folder("unequal", pair(shapes=(["n", 2], ["m", 2]))),
        **folder("scalar", affine([])),
        **folder("scalar_as_one", affine([]), 'input { name: "x" dims: [1] reshape { } }'),
        **folder("limited", pair(), "max_batch_size: 2"),
        **folder("tutorial", FIXED, PYTORCH_TUTORIAL),
        **folder("spellings", pair(), SPELLINGS),
        **folder("ignored", BATCHED, IGNORED),
        **folder("sole_output", FIXED, 'output { name: "x.45" }'),
        **folder("embedder", embedder()),
        **folder("far", gather_far()),
        "free/labels.txt": "a\nb\nc\n",
        "named/1/net.onnx": FIXED,
        "named/config.pbtxt": 'backend: "openvino" default_model_filename: "net.onnx"',
        "misnamed/1/net.onnx": FIXED,
        "nested/1/model.onnx/model.onnx": FIXED,
        "flat/model.onnx": FIXED,
        "conflict/1/model.onnx": FIXED,
        "conflict/01/model.onnx": FIXED,
        "all/config.pbtxt": "version_policy { all { } }",
        "all/7/model.onnx": b"not a model",
        "two/config.pbtxt": "version_policy: { latest: { num_versions: 2 } }",
        "some/config.pbtxt": "version_policy { specific { versions: [0, 123] } }",
        "README.md": "not a model",
        ".git/HEAD": "not a model",
    }
    for name in "latest", "all", "two", "some":
        for version in "0", "01", "9", "00000123":
            files[f"{name}/{version}/model.onnx"] = affine([1, 3], int(version))
        files[f"{name}/v200/model.onnx"] = FIXED
    for name, (proto, config, _) in BROKEN.items():
        files |= folder(name, proto, config)
    with serve_repository(kiln_program, tmp_path_factory.mktemp("models"), files) as running:
        yield running


def answer(server, name, x):
    output = server.post(name, json_request(x=np.float32(x))).outputs()["y"]
    return output["shape"], output["data"]


@pytest.mark.parametrize("name", BROKEN)
def test_a_bad_model_is_explained_and_stops_no_other(server, name):
    words = BROKEN[name][2]
    assert words in server.post(name, json_request(x=ROW)).error(503)
    assert re.search(f"model '{name}' failed to load: .*{re.escape(words)}", server.log)
    assert not server.client.is_model_ready(name)
    assert server.client.is_server_ready()


def test_misplaced_files_are_explained(server):
    assert 'default_model_filename: "net.onnx"' in server.get("/v2/models/misnamed").error(503)
    assert "flat/1/model.onnx" in server.get("/v2/models/flat").error(503)
    assert re.search(
        "/01' and .*/1' are both version 1", server.get("/v2/models/conflict").error(503)
    )
    assert ".git" not in server.log


def test_the_model_file_may_be_named_or_nested(server):
    assert answer(server, "named", ROW) == answer(server, "nested", ROW) == ([1, 3], [3, 4, 5])
    assert server.client.get_model_metadata("named")["platform"] == "openvino"


@pytest.mark.parametrize(
    ("name", "versions"),
    [("latest", [123]), ("all", [0, 1, 9, 123]), ("two", [9, 123]), ("some", [0, 123])],
)
def test_version_policies(server, name, versions):
    assert server.client.get_model_metadata(name)["versions"] == list(map(str, versions))
    assert answer(server, name, [[0, 0, 0]])[1] == [123] * 3
    for version in 0, 1, 9, 123:
        reply = server.post(f"{name}/versions/{version}", json_request(x=0 * ROW))
        if version in versions:
            assert reply.outputs()["y"]["data"] == [version] * 3
            assert reply.json()["model_version"] == str(version)
        else:
            assert f"version {version} is not found" in reply.error(404)


def test_a_bad_version_stops_no_other(server):
    assert "version 7" in server.get("/v2/models/all/versions/7").error(503)


def test_auto_complete_reports_what_triton_does_but_takes_any_batch(server):
    config = server.client.get_model_config("free")
    assert (config["name"], config["backend"], config["max_batch_size"]) == (
        "free",
        "onnxruntime",
        4,
    )
    assert (config["input"][0]["data_type"], config["input"][0]["dims"]) == ("TYPE_FP32", [3])
    assert config["version_policy"] == {"latest": {"num_versions": 1}}
    assert "sequence_batching" not in config
    assert answer(server, "free", np.zeros((100, 3))) == ([100, 3], [2] * 300)
    fixed = server.client.get_model_config("fixed")
    assert (fixed["max_batch_size"], fixed["output"][0]["dims"]) == (0, [1, 3])
    arrays = {"a": np.zeros((1, 2), np.float32), "b": np.zeros((5, 2), np.float32)}
    assert server.infer("unequal", arrays).as_numpy("d").shape == (5, 2)


def test_a_batch_of_scalars_takes_tritons_shape_and_its_own(server):
    assert server.client.get_model_metadata("vector")["inputs"][0]["shape"] == [-1, 1]
    assert answer(server, "vector", [[2], [4]]) == ([2, 1], [3, 4])
    assert answer(server, "vector", [2, 4]) == ([2], [3, 4])


def test_rank_zero(server):
    assert answer(server, "scalar", 2) == answer(server, "scalar_as_one", [2]) == ([], [3])


def test_a_written_batch_limit_holds(server):
    def send(a, b):
        arrays = {"a": np.zeros((a, 2), np.float32), "b": np.zeros((b, 2), np.float32)}
        return server.post("limited", json_request(**arrays))

    assert send(2, 2).status == 200
    assert "batch of 3, but model 'limited' has max_batch_size 2" in send(3, 3).error(400)
    assert "must be equal" in send(2, 1).error(400)


def test_the_pytorch_tutorials_config(server):
    arrays = {"input__0": ROW[0]}
    assert server.infer("tutorial", arrays).as_numpy("output__0").shape == (1, 3, 1, 1)
    wanted = [triton.InferRequestedOutput("output__0", binary_data=True, class_count=1000)]
    best = server.infer("tutorial", arrays, outputs=wanted).as_numpy("output__0")
    assert list(best) == [b"5.000000:2", b"4.000000:1", b"3.000000:0"]


def test_a_sole_output_takes_the_configs_name(server):
    assert list(server.post("sole_output", json_request(x=ROW)).outputs()) == ["x.45"]
    assert "its output 'y' is served as 'x.45'" in server.log


def test_config_spellings(server):
    request = json_request(a=np.float32([[[1, 2]]]), b=np.float32([[3, 4]]))
    assert [
        (o["name"], o["data"]) for o in server.post("spellings", request).outputs().values()
    ] == [("d", [3, 4])]


def test_each_setting_without_effect_is_reported_once(server):
    reports = re.findall(r"model 'ignored': config.pbtxt: line (\d): \w+ '(.*)' has no", server.log)
    assert sorted(reports) == [
        ("2", "KIND_GPU"),
        ("2", "gpus"),
        ("4", "enable_mem_arena"),
        ("7", "allow_ragged_batch"),
        ("8", "graph"),
    ]
    config = server.client.get_model_config("ignored")
    assert config["dynamic_batching"]["max_queue_delay_microseconds"] == 100
    assert config["parameters"]["NUM_STREAMS"] == {"string_value": "2"}


def test_a_warm_up_that_guessed_wrong_fails_no_model(server):
    assert "model 'far': the first request may be slow" in server.log
    assert answer(server, "far", [np.arange(1000)]) == ([1], [999])
    assert server.post("far", json_request(x=ROW)).status == 400


def test_a_text_model_warms_up(server):
    assert "Model embedder, version 1" in server.log
    assert "model 'embedder'" not in server.log


def best_class(server, name):
    wanted = [{"name": "y", "parameters": {"classification": 1}}]
    return server.post(name, json_request(x=ROW, outputs=wanted)).outputs()["y"]["data"][0]


def test_a_repository_takes_no_labels_that_its_config_does_not_name(server):
    assert best_class(server, "free") == "5.000000:2"


@pytest.mark.parametrize(
    ("file", "argument", "name"),
    [
        ("d/my net.v2.onnx", "d/my net.v2.onnx", "my net.v2"),
        ("bert/model.onnx", "bert/model.onnx", "bert"),
        ("bert/3/model.onnx", "bert/3/model.onnx", "bert"),
        ("bert/3/model.onnx", "bert/", "bert"),
        ("bert/only.onnx", "bert", "bert"),
    ],
)
def test_a_single_model(kiln_program, tmp_path, file, argument, name):
    with Server(kiln_program, argument, cwd=write_files(tmp_path, {file: BATCHED})) as server:
        assert server.infer(name, {"x": ROW}).as_numpy("y").tolist() == [[3, 4, 5]]
        assert f"Model {name}, version" in server.log
        assert "input   x  FP32 [-1,3]" in server.log


@pytest.mark.parametrize(
    ("labels", "best"), [("a\nb\nc", "5.000000:2:c"), ("a\nb\n", "5.000000:2")]
)
def test_a_single_file_takes_labels_that_fit(kiln_program, tmp_path, labels, best):
    write_files(tmp_path, {"m.onnx": BATCHED, "labels.txt": labels})
    with Server(kiln_program, "m.onnx", cwd=tmp_path) as server:
        assert best_class(server, "m") == best


def test_several_repositories(kiln_program, tmp_path):
    names = ["a/one", "a/both", "b/two", "b/both"]
    write_files(tmp_path, {f"{name}/1/model.onnx": FIXED for name in names})
    arguments = [f"--model-repository={tmp_path / root}" for root in "ab"]
    with Server(kiln_program, *arguments) as server:
        assert answer(server, "one", ROW) == answer(server, "two", ROW)
        assert "both give that name" in server.get("/v2/models/both").error(503)
        assert "with 2 models; 1 failed to load" in server.log


def test_nothing_to_serve_is_an_error(cli, tmp_path):
    def error(*arguments):
        return cli("serve", "--http-port=0", *arguments, status=1).stderr

    write_files(tmp_path, {"cut.onnx": FIXED.SerializeToString()[:-30], "r/m/1/model.onnx": FIXED})
    assert "give a MODEL" in error()
    assert "truncated" in error(tmp_path / "cut.onnx")
    assert "none.onnx" in error(tmp_path / "none.onnx")
    assert "use --model-repository" in error(tmp_path / "r")
    assert "nowhere" in error("--model-repository", tmp_path / "nowhere")


def test_the_config_that_info_prints_works(cli, kiln_program, tmp_path):
    models = {
        "scalar": affine([]),
        "vector": affine(["n"]),
        "odd": identity(bool, ["n", 2], 'a "b"\\\n', ["é"]),
    }
    for name, proto in models.items():
        printed = cli("info", write_files(tmp_path, folder(name, proto)) / name / "1/model.onnx")
        lines = re.findall(r"^\s*((?:backend:|max_batch_size:|\w+put \{).*)", printed.stdout, re.M)
        assert len(lines) == 4
        write_files(tmp_path, folder(name, proto, "\n".join(lines)))
    with serve_repository(kiln_program, tmp_path, {}) as server:
        assert "with 3 models\n" in server.log
        assert "warning" not in server.log
        assert answer(server, "scalar", 2) == ([], [3])
        assert answer(server, "vector", [2] * 9) == ([9], [3] * 9)
