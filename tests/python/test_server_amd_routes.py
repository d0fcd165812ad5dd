"""AMD Inference Server's routes, workers, status codes and typed replies."""

import grpc
import numpy as np
import pytest
from tritonclient.grpc import InferInput, service_pb2, service_pb2_grpc

from amd_models import IMAGE, MEANS, REPOSITORY, frozen_means, graph, scaling
from serving import Server, json_request, serve_repository, write_files

X = np.float32([1, 2, 3])
TYPES = {  # each with its name in ONNX, its list, and values
    "BOOL": ("bool", "bool_contents", [True, False]),
    "INT8": ("int8", "int_contents", [-128, 127]),
    "UINT16": ("uint16", "uint_contents", [0, 65535]),
    "INT64": ("int64", "int64_contents", [-(2**63), 2**63 - 1]),
    "UINT64": ("uint64", "uint64_contents", [0, 2**64 - 1]),
    "FP16": ("float16", "fp32_contents", [0.5, -65504]),
    "FP64": ("double", "fp64_contents", [0.1, 1e300]),
    "BYTES": ("string", "bytes_contents", [b"", b"\xff\0"]),
}
FILES = REPOSITORY | {
    f"{name.lower()}/1/model.onnx": graph(f"({t}[2] x) => ({t}[2] y) {{ y = Identity(x) }}")
    for name, (t, _, _) in TYPES.items()
}
FILES |= {"chain/2/means.pb": frozen_means(), "chain/2/scale.onnx": scaling(20)}


@pytest.fixture(scope="module")
def amd_program(build_dir):
    return build_dir / "amdinfer-server"


@pytest.fixture(scope="module")
def running(amd_program, tmp_path_factory):
    with serve_repository(amd_program, tmp_path_factory.mktemp("models"), FILES) as server:
        yield server


@pytest.fixture
def server(running):
    yield running
    for name in models(running):
        order(running, name, "unload")


@pytest.fixture
def worker(tmp_path):
    """The parameters of a tfzendnn worker."""
    write_files(tmp_path, {"allowed/means.pb": frozen_means()})
    return {"model": str(tmp_path / "allowed/means.pb"), "input_size": 2, "output_classes": 3}


def models(server):
    return server.get("/v2/models").json()["models"]


def order(server, model, verb, status=200):
    """With the bodies that AMD's client sends."""
    reply = server.post_json(
        f"/v2/repository/models/{model}/{verb}", {} if verb == "load" else None
    )
    assert reply.status == status, reply.body
    return reply.body.decode()


def load_worker(server, parameters, kind="tfzendnn"):
    return server.post_json(f"/v2/workers/{kind}/load", parameters)


def answer(server, model, array):
    (output,) = server.post(model, json_request(input0=array)).outputs().values()
    return np.reshape(output["data"], output["shape"]).tolist()


def test_models_load_when_asked(server):
    assert models(server) == []
    assert server.get("/v2/models/means/ready").status == 503
    order(server, "MEANS", "load")
    assert models(server) == ["means"]
    assert server.get("/v2/models/means/ready").status == 200
    assert server.get("/v2/models/means").json()["inputs"][0]["shape"] == [2, 2, 3]
    for shape in (2, 2, 3), (1, 2, 2, 3), (3, 2, 2):
        assert answer(server, "means", IMAGE.reshape(shape)) == MEANS.tolist()
    assert "the nearest is 'means'" in order(server, "mean", "load", status=400)
    order(server, "..", "load", status=400)
    server.client.unload_model("means")  # Triton's client works too
    assert models(server) == []


@pytest.mark.parametrize(
    ("model", "item", "first", "second"),
    [("scale", X, 2 * X, 3 * X), ("chain", IMAGE, 10 * MEANS, 20 * MEANS)],
)
def test_versions_load_one_by_one(server, model, item, first, second):
    def ready():
        return [
            v for v in "12" if server.get(f"/v2/models/{model}/versions/{v}/ready").status == 200
        ]

    order(server, model, "load")
    assert ready() == ["1"]
    order(server, f"{model}/versions/2", "load")
    assert "version 7 has no folder" in order(server, f"{model}/versions/7", "load", status=400)
    assert answer(server, model, item) == first.tolist()
    assert answer(server, f"{model}/versions/2", item) == second.tolist()
    order(server, f"{model}/versions/1", "unload")
    assert ready() == ["2"]
    order(server, f"{model}/versions/2", "unload")
    assert not [
        row for row in server.client.get_model_repository_index() if row.get("state") == "READY"
    ]


def test_workers_are_shared_and_numbered(server, worker):
    reply = load_worker(server, worker | {"inter_op": 1, "ratio": 0.5})
    assert (reply.body, reply.headers.get_content_type()) == (b"tfzendnn", "text/plain")
    server.wait_for("parameter 'inter_op' has no effect")
    assert load_worker(server, worker, "TfZendnn").body == b"tfzendnn"
    assert load_worker(server, worker | {"batch_size": 2**31 - 1}).body == b"tfzendnn-0"
    assert load_worker(server, worker | {"share": False}).body == b"tfzendnn"
    for endpoint in "tfzendnn", "tfzendnn-0":
        assert answer(server, endpoint, IMAGE) == MEANS.tolist()
    for left in ["tfzendnn", "tfzendnn-0"], ["tfzendnn-0"]:
        assert server.post_json("/v2/workers/tfzendnn/unload", None).status == 200
        assert models(server) == left


@pytest.mark.parametrize(
    ("kind", "change", "message"),
    [
        ("xmodel", {}, "'xmodel' is for an FPGA, which is not supported; serve the TensorFlow"),
        ("migraphx", {}, "put the model's ONNX file in the repository"),
        ("cplusplus", {}, "native code"),
        ("invert_video", {}, "the workers are tfzendnn and ptzendnn"),
        ("ptzendnn", {}, "ptzendnn loads a .pt file, not 'means.pb'"),
        ("ptzendnn", {"model": "absent"}, "no file './absent.pt'"),
        ("tfzendnn", {"model": "notes.txt"}, "tfzendnn loads a .pb file"),
        ("tfzendnn", {"model": "resnet.xmodel"}, "FPGA"),
        ("tfzendnn", {"model": 1}, "parameter 'model' must be a string"),
        ("tfzendnn", {"input_size": 0}, "must be a whole number from 1"),
        ("tfzendnn", {"input_size": 224}, "has shape [224,224,3] here, but [-1,2,2,3] in the"),
        ("tfzendnn", {"output_classes": 2}, "has shape [2] here, but [-1,3] in the model"),
        ("tfzendnn", {"output_node": "logits"}, "output 'logits'"),
        ("tfzendnn", {str(n): n for n in range(64)}, "at most 64 parameters"),
        ("tfzendnn", {"input_size": 2**31 - 1}, "an image of more than 67108864 elements"),
        ("tfzendnn", {"next": "other"}, "list the chain's models as [[models]]"),
    ],
)
def test_a_refused_worker_leaves_nothing(server, worker, kind, change, message):
    assert message in load_worker(server, worker | change, kind).error(400)
    assert models(server) == []


@pytest.mark.parametrize(
    ("program", "flags", "status"),
    [("kiln", ["--model-control-mode=explicit"], 403), ("amdinfer-server", [], 400)],
)
def test_workers_are_confined(build_dir, tmp_path, worker, program, flags, status):
    allowed = tmp_path / "allowed"
    outside = write_files(tmp_path, {"allowed-not/means.pb": frozen_means()}) / "allowed-not"
    (allowed / "link.pb").symlink_to(outside / "means.pb")
    flags = [*flags, "--model-repository", tmp_path / "models", "--allow-model-path", allowed]
    write_files(tmp_path, {"models/m/1/means.pb": frozen_means()})
    with Server(build_dir / program, *flags) as server:
        for path in "link.pb", "../allowed-not/means.pb", "../allowed-not/absent.pb":
            reply = load_worker(server, worker | {"model": f"{allowed}/{path}"})
            assert "--allow-model-path" in reply.error(status)
        for path in allowed / "means.pb", tmp_path / "models/m/1/means.pb":
            endpoint = load_worker(server, worker | {"model": str(path)}).body.decode()
            assert answer(server, endpoint, IMAGE) == MEANS.tolist()


def test_kiln_serve_loads_nothing_until_told_to(kiln_program, tmp_path, worker):
    flags = ["--allow-model-path", tmp_path, "--repository-monitoring"]
    with serve_repository(kiln_program, tmp_path / "models", REPOSITORY, *flags) as server:
        assert "--model-control-mode=explicit" in load_worker(server, worker).error(503)
        order(server, "scale/versions/2", "load", status=503)
        order(server, "scale", "unload", status=503)
        assert server.post("means", json_request(x=IMAGE.reshape(3, 2, 2))).status == 400


def test_no_repository_is_needed(amd_program, tmp_path, worker):
    with Server(amd_program, "--model-repository", tmp_path / "absent") as server:
        assert load_worker(server, worker).body == b"tfzendnn"


def test_the_other_routes(server):
    assert server.get("/v2").json()["name"] == "amdinfer"
    assert {"tfzendnn", "ptzendnn"} < {*server.get("/v2").json()["extensions"]}
    assert server.post_json("/v2/hardware", {"name": "DPUCADF8H", "num": 1}).status == 404
    assert "unknown model" in server.post("absent", json_request(x=X)).error(400)
    assert "WebSocket" in server.get("/models/infer").error(400)
    assert server.get("/v2/nothing").status == 404
    order(server, "scale", "load")
    assert b'nv_inference_count{model="scale"' in server.get("/metrics").body


@pytest.mark.parametrize("datatype", TYPES)
def test_typed_requests_get_typed_replies(server, datatype):
    _, items, values = TYPES[datatype]
    order(server, datatype, "load")
    request = service_pb2.ModelInferRequest(model_name=datatype.lower())
    request.inputs.add(name="x", datatype=datatype, shape=[2], contents={items: values})
    with grpc.insecure_channel(f"{server.host}:{server.grpc_port}") as channel:
        reply = service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer(request)
    assert not reply.raw_output_contents
    assert reply.outputs[0].contents == request.inputs[0].contents


def test_raw_requests_get_raw_replies(server):
    order(server, "scale", "load")
    reply = server.grpc_client.infer("scale", [InferInput("x", [3], "FP32").set_data_from_numpy(X)])
    assert reply.as_numpy("y").tolist() == [2, 4, 6]
