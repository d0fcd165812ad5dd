"""Which of the calls that change a server are open, under each of the program's names."""

import base64

import grpc
import pytest
from tritonclient.utils import InferenceServerException

from amd_models import frozen_means
from server_models import affine
from serving import write_files
from tfserving import client_of

EXPLICIT = "--model-control-mode=explicit"
AMDS = {"load", "unload", "worker", "unload worker"}
CONTROL = AMDS | {"Triton's load", "Triton's unload", "config", "upload", "reload"}


def open_calls(client, root, outside):
    server, model = client.server, "/v2/repository/models"

    def posts(path, body):
        reply = server.post_json(path, body)
        assert reply.status == 200 or "--" in reply.json()["error"]  # a refusal names a flag
        return reply.status == 200

    def calls(function, *arguments, **options):
        try:
            function(*arguments, **options)
        except (grpc.RpcError, InferenceServerException) as error:
            assert "--" in str(error)
            return False
        return True

    def works(path):
        parameters = {"model": str(path), "input_size": 2, "output_classes": 3}
        return posts("/v2/workers/tfzendnn/load", parameters)

    data = base64.b64encode(affine([1]).SerializeToString()).decode()
    upload = {"config": "{}", "file:1/model.onnx": data}
    outcomes = {
        "load": posts(f"{model}/m/versions/1/load", {}),
        "unload": posts(f"{model}/m/unload", None),
        "worker": works(root / "m/means.pb"),
        "worker anywhere": works(outside / "means.pb"),
        "unload worker": posts("/v2/workers/tfzendnn/unload", None),
        "Triton's load": calls(server.grpc_client.load_model, "m"),
        "Triton's unload": calls(server.grpc_client.unload_model, "m"),
        "config": posts(f"{model}/m/load", {"parameters": {"config": "{}"}}),
        "upload": posts(f"{model}/new/load", {"parameters": upload}),
        "reload": calls(client.reload, again=root / "m"),
        "reload anywhere": calls(client.reload, again=outside),
        "log": posts("/v2/logging", {"log_info": True}),
        "trace": posts("/v2/trace/setting", {"trace_rate": "5"}),
        "shared memory": posts("/v2/systemsharedmemory/unregister", None),
    }
    return {name for name, is_open in outcomes.items() if is_open}


@pytest.mark.parametrize(
    ("program", "flags", "expected"),
    [
        ("kiln", [], set()),
        ("kiln", [EXPLICIT], CONTROL),
        ("tritonserver", [], {"log", "trace"}),
        ("tensorflow_model_server", [], {"reload", "reload anywhere"}),
        (
            "tensorflow_model_server",
            ["--allow-client-settings", "--allow-client-shm"],
            {"reload", "reload anywhere", "log", "trace", "shared memory"},
        ),
        ("amdinfer-server", [], AMDS | {"worker anywhere"}),
        ("amdinfer-server", ["--repository-monitoring"], AMDS | {"worker anywhere"}),
        ("amdinfer-server", ["--model-control-mode=none"], set()),
        ("amdinfer-server", [EXPLICIT], CONTROL | {"worker anywhere"}),
    ],
)
def test_only_a_servers_own_calls_are_open(build_dir, tmp_path, program, flags, expected):
    root, outside = tmp_path / "models", tmp_path / "outside"
    for folder in root / "m", outside:
        write_files(folder, {"1/model.onnx": affine([1]), "means.pb": frozen_means()})
    is_tfserving = program == "tensorflow_model_server"
    source = f"--model_base_path={root / 'm'}" if is_tfserving else f"--model-repository={root}"
    with client_of(build_dir / program, source, *flags) as client:
        assert open_calls(client, root, outside) == expected
