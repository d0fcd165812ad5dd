"""grpcurl, which learns all that it knows of the services through reflection."""

import base64
import json
import re
import struct

import pytest
from tritonclient.grpc import service_pb2

from amd_models import CALLS as AMDS_CALLS

SERVICE = "inference.GRPCInferenceService"
REQUEST = {
    "model_name": "double",
    "inputs": [
        {
            "name": "x",
            "datatype": "FP32",
            "shape": [1, 4],
            "contents": {"fp32_contents": [1, 2, 3, 4]},
        }
    ],
}
DOUBLED = [base64.b64encode(struct.pack("<4f", 2, 4, 6, 8)).decode()]


@pytest.fixture
def grpcurl(tool, server):
    def run(*arguments, sent=(), status=0):
        options = ["-plaintext", "-emit-defaults", *(["-d", "@"] if sent else [])]
        address, text = f"{server.host}:{server.grpc_port}", "".join(map(json.dumps, sent))
        return tool("grpcurl", *options, address, *arguments, input=text, status=status)

    return run


@pytest.fixture
def call(grpcurl):
    """Returns every reply. grpcurl prints them one after another, indented."""

    def run(method, *requests):
        printed = grpcurl(method, sent=requests).stdout
        return json.loads("[" + printed.replace("}\n{", "},{") + "]")

    return run


def test_lists_the_services(grpcurl):
    assert {SERVICE, "grpc.health.v1.Health"} <= set(grpcurl("list").stdout.split())


def test_describes_every_method_of_tritons_and_amds(grpcurl):
    described = re.findall(r"rpc (\w+)", grpcurl("describe", SERVICE).stdout)
    methods = service_pb2.DESCRIPTOR.services_by_name["GRPCInferenceService"].methods_by_name
    assert sorted(described) == sorted([*methods, *AMDS_CALLS])


def test_describes_a_message(grpcurl):
    described = grpcurl("describe", "inference.ModelInferRequest").stdout
    assert "repeated bytes raw_input_contents = 7;" in described
    assert "map<string, .inference.InferParameter> parameters = 4;" in described


def test_health(call):
    assert call("grpc.health.v1.Health/Check", {}) == [{"status": "SERVING"}]
    assert call(f"{SERVICE}/ServerReady", {}) == [{"ready": True}]


def test_config(call):
    [reply] = call(f"{SERVICE}/ModelConfig", {"name": "double"})
    assert reply["config"]["maxBatchSize"] == 8
    assert reply["config"]["input"][0]["dataType"] == "TYPE_FP32"


def test_inference(call):
    [reply] = call(f"{SERVICE}/ModelInfer", REQUEST)
    assert reply["rawOutputContents"] == DOUBLED


def test_streamed_inference(call):
    replies = call(f"{SERVICE}/ModelStreamInfer", REQUEST | {"id": "a"}, REQUEST | {"id": "b"})
    outputs = {r["inferResponse"]["id"]: r["inferResponse"]["rawOutputContents"] for r in replies}
    assert outputs == {"a": DOUBLED, "b": DOUBLED}


def test_an_error_has_its_code(grpcurl):
    not_found = 64 + 5
    done = grpcurl(f"{SERVICE}/ModelInfer", sent=[REQUEST | {"model_name": "no"}], status=not_found)
    assert "unknown model: 'no'" in done.stderr
