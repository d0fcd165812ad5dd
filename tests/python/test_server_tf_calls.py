"""TensorFlow Serving's inference, status and metadata calls, over REST and gRPC."""

import base64
import gzip
import json
import random

import grpc
import numpy as np
import pytest

from onnx_text import parse
from repository_files import constant, ensemble, folder
from server_models import affine, pair
from serving import write_files
from tfserving import (
    FLOAT,
    INT32,
    INT64,
    STRING,
    client_of,
    entry,
    field,
    refused,
    saved_model,
    serve_folders,
    tensor,
)

# ONNX's name, NumPy's type, TensorFlow's number and list, and values at the ends of the range.
TYPES = {
    "float": (np.float32, FLOAT, "float_val", [-1.5, 0, 2.0**100]),
    "double": (np.float64, 2, "double_val", [0.1, -1e300, 5e-324]),
    "int32": (np.int32, INT32, "int_val", [-(2**31), 2**31 - 1, 127, 128, 0]),
    "uint8": (np.uint8, 4, "int_val", [0, 255]),
    "int8": (np.int8, 6, "int_val", [-128, 127]),
    "int64": (np.int64, INT64, "int64_val", [-(2**63), *(2**i - 1 for i in range(64))]),
    "bool": (np.bool_, 10, "bool_val", [True, False]),
    "uint32": (np.uint32, 22, "uint32_val", [0, 2**32 - 1]),
    "uint64": (np.uint64, 23, "uint64_val", [0, 2**64 - 1]),
}


def identity(kind, output="y"):
    return parse(18, f"({kind}[n] x) => ({kind}[n] {output}) {{ {output} = Identity(x) }}")


MODELS = {
    **{kind: identity(kind) for kind in (*TYPES, "string", "float16")},
    "image": identity("string", "y_bytes"),
    "half": affine(["n"]),
    "column": affine(["n", 1]),
    "scalar": affine([]),
    "pair": pair(np.float32, np.int64, (("n", 2), ("m",))),
}
FILES = {f"{name}/1/model.onnx": model for name, model in MODELS.items()} | {
    "signs/00000123/saved_model.pb": saved_model(serving_default="Neg", size="Abs")
}


@pytest.fixture(scope="module")
def client(build_dir, tmp_path_factory):
    with serve_folders(build_dir, tmp_path_factory.mktemp("models"), FILES) as connected:
        yield connected


def test_rows_and_columns(client):
    assert client.ask("half:predict", instances=[1, 2, 5]) == {"predictions": [2.5, 3, 4.5]}
    assert client.ask("half:predict", instances=[{"x": 1}, {"x": 2}]) == {"predictions": [2.5, 3]}
    assert client.ask("half/versions/1:predict", inputs=[1]) == {"outputs": [2.5]}
    assert client.ask("half:predict", inputs={"x": []}) == {"outputs": []}
    assert client.ask("scalar:predict", inputs=4) == {"outputs": 4}
    assert client.ask("column:predict", instances=[1, 2]) == {"predictions": [[2.5], [3]]}
    rows = [{"a": [1, 2], "b": 7}, {"b": 8, "a": [3, 4]}]
    assert client.ask("pair:predict", instances=rows) == {
        "predictions": [{"c": [1, 2], "d": 7}, {"c": [3, 4], "d": 8}]
    }
    assert client.ask("pair:predict", inputs={"a": [[1, 2]], "b": [7, 8]}) == {
        "outputs": {"c": [[1, 2]], "d": [7, 8]}
    }


@pytest.mark.parametrize(
    ("model", "given", "printed"),
    [
        ("half", "1111111.0", "555557.5"),
        ("float", "0.96, 1, 1e0, 0.1000000000000000055511151", "0.96,1.0,1.0,0.1"),
        ("float", "6e-07", "6e-07"),
        ("float", "NaN, Infinity, -Infinity", "NaN,Infinity,-Infinity"),
        ("float16", "0.5, 2049", "0.5,2048.0"),
        (
            "string",
            '"it\u2019s", {"b64": "-_8"}, {"b64": "aGk"}',
            '"it\u2019s",{"b64":"+/8="},"hi"',
        ),
        (
            "image",
            '"a", "ab", "abc", ""',
            '{"b64":"YQ=="},{"b64":"YWI="},{"b64":"YWJj"},{"b64":""}',
        ),
    ],
)
def test_values_in_json(client, model, given, printed):
    reply = client.post(f"{model}:predict", f'{{"instances": [{given}]}}'.encode())
    assert reply.body.decode() == f'{{"predictions":[{printed}]}}'


def test_base64_of_any_bytes(client):
    rng = random.Random(0)
    values = [{"b64": base64.b64encode(rng.randbytes(size)).decode()} for size in range(40)]
    assert client.ask("image:predict", instances=values) == {"predictions": values}


def test_gzip(client):
    body = gzip.compress(json.dumps({"instances": [2] * 1000}).encode())
    for accepted in "gzip", "identity":
        headers = {"Content-Encoding": "gzip", "Accept-Encoding": accepted}
        reply = client.post("half:predict", body, headers)
        assert reply.json() == {"predictions": [3] * 1000}
        assert reply.headers.get("Content-Encoding", "identity") == accepted


@pytest.mark.parametrize(
    ("path", "body", "status", "error"),
    [
        ("nobody:predict", {"inputs": 1}, 404, "Servable not found for request: Latest(nobody)"),
        ("half/versions/2:predict", {"inputs": 1}, 404, "Specific(half, 2)"),
        ("half/labels/new:predict", {"inputs": 1}, 400, "Unrecognized servable version label: new"),
        ("half/versions/x:predict", {"inputs": 1}, 400, "Malformed request: POST"),
        ("half:guess", {"inputs": 1}, 400, "Malformed request"),
        ("", {}, 400, "Malformed request"),
        ("half:predict", "{", 400, "JSON Parse error"),
        ("half:predict", "[]", 400, "must be a JSON object"),
        ("half:predict", {}, 400, "Missing 'inputs' or 'instances' key"),
        ("half:predict", {"inputs": [1], "instances": [1]}, 400, "only one of"),
        ("half:predict", {"instances": []}, 400, "No values in 'instances'"),
        ("half:predict", {"instances": 1}, 400, "to be an list"),
        ("half:predict", {"instances": ["1"]}, 400, "input 'x': found a string"),
        (
            "half:predict",
            {"instances": [[1]]},
            400,
            "has shape [1,1], but model 'half' expects [-1]",
        ),
        ("half:predict", {"instances": [{"x": 1}, 2]}, 400, "mixes objects with bare values"),
        ("half:predict", {"inputs": {"z": [1]}}, 400, "no input 'z'; it takes 'x'"),
        ("half:predict", {"inputs": [1], "signature_name": "s"}, 400, 'name: "s" not found'),
        ("column:predict", {"inputs": [[1], [2, 3]]}, 400, "equally long"),
        ("column:predict", {"inputs": [[1], 2]}, 400, "equally long"),
        ("int8:predict", {"inputs": [128]}, 400, "128, which int8 cannot hold"),
        ("string:predict", {"inputs": ["a", 1]}, 400, "where a string or"),
        ("string:predict", {"inputs": [{"b64": "!"}]}, 400, "input 'x'"),
        ("pair:predict", {"instances": [1]}, 400, "no names, but the model has 2 inputs"),
        ("pair:predict", {"inputs": {"b": [1]}}, 400, "input 'a' is missing"),
        ("pair:predict", {"instances": [{"b": 1}, {}]}, 400, "missing from instance 1"),
        ("pair:predict", {"instances": [{}, {"b": 1}]}, 400, "missing from an earlier instance"),
        ("pair:predict", {"instances": [{"a": [1]}, {"a": [1, 2]}]}, 400, "[2] in instance 1"),
        ("half:classify", {"examples": [{"x": 1}]}, 400, "is not for classification"),
        ("half:regress", {"examples": []}, 400, "Input is empty"),
        ("half:regress", {"examples": [{"x": [[1]]}]}, 400, "example 0: feature 'x'"),
    ],
)
def test_rest_errors(client, path, body, status, error):
    assert error in client.post(path, body).error(status)


def test_status_and_metadata(client):
    ok = {"error_code": "OK", "error_message": ""}
    assert client.server.get("/v1/models/signs").json() == {
        "model_version_status": [{"version": "123", "state": "AVAILABLE", "status": ok}]
    }
    assert "find version 1 of" in client.server.get("/v1/models/signs/versions/1").error(404)
    assert "find any versions of model x" in client.server.get("/v1/models/x").error(404)

    metadata = client.server.get("/v1/models/signs/metadata").json()
    assert metadata["model_spec"] == {"name": "signs", "signature_name": "", "version": "123"}
    signatures = metadata["metadata"]["signature_def"]["signature_def"]
    shape = {"dim": [{"size": "-1", "name": ""}], "unknown_rank": False}
    assert set(signatures) == {"serving_default", "size"}
    assert signatures["size"] == {
        "inputs": {"x": {"dtype": "DT_FLOAT", "tensor_shape": shape, "name": "x:0"}},
        "outputs": {"y": {"dtype": "DT_FLOAT", "tensor_shape": shape, "name": "size:0"}},
        "method_name": "tensorflow/serving/predict",
    }
    with refused("INVALID_ARGUMENT", "at least one metadata_field"):
        client.call("GetModelMetadata", model_spec={"name": "signs"})


def test_each_signature_is_served(client):
    assert client.ask("signs:predict", inputs=[-1, 2]) == {"outputs": [1, -2]}
    assert client.ask("signs:predict", inputs=[-1, 2], signature_name="size") == {"outputs": [1, 2]}
    reply = client.predict("signs", {"x": tensor([-1, 2])}, signature_name="size")
    assert reply.outputs["y"].float_val == [1, 2]
    assert (reply.model_spec.signature_name, reply.model_spec.version.value) == ("size", 123)
    assert client.server.infer("signs", {"x": np.float32([3])}).as_numpy("y") == [-3]


@pytest.mark.parametrize("kind", TYPES)
def test_types_in_lists_and_as_content(client, kind):
    dtype, code, name, values = TYPES[kind]
    listed = tensor(np.array(values, dtype), code, name)
    content = {**listed, name: [], "tensor_content": np.array(values, dtype).tobytes()}
    for given in listed, content:
        output = client.predict(kind, {"x": given}).outputs["y"]
        assert (output.dtype, list(getattr(output, name))) == (code, values)
        assert not output.tensor_content
    assert client.ask(f"{kind}:predict", inputs=values)["outputs"] == pytest.approx(values)


def test_integers_of_every_length_in_every_place(client):
    rng = random.Random(0)
    for count in (*range(1, 80), 1000):
        for kind, bits in ("int32", 32), ("int64", 64), ("int64", 7):
            dtype, code, name, _ = TYPES[kind]
            values = [
                rng.getrandbits(rng.randrange(bits)) * rng.choice([1, 1, 1, -1 if bits > 7 else 1])
                for _ in range(count)
            ]
            reply = client.predict(kind, {"x": tensor(np.array(values, dtype), code, name)})
            assert getattr(reply.outputs["y"], name) == values


def test_strings_and_halves(client):
    words = np.array(["it\u2019s".encode(), b"", b"\xff\0"], object)
    reply = client.predict("string", {"x": tensor(words, STRING, "string_val")})
    assert reply.outputs["y"].string_val == words.tolist()
    bits = np.float16([0.5, -2]).view(np.uint16)
    reply = client.predict("float16", {"x": tensor(bits, 19, "half_val")})
    assert reply.outputs["y"].half_val == bits.tolist()


@pytest.mark.parametrize(
    ("given", "read"), [([], [0, 0, 0]), ([1, 2], [1, 2, 2]), ([1, 2, 3, 4], [1, 2, 3])]
)
def test_a_list_of_another_length(client, given, read):
    for kind in "float", "int32":
        _, code, name, _ = TYPES[kind]
        reply = client.predict(kind, {"x": tensor([0, 0, 0], code, name) | {name: given}})
        assert getattr(reply.outputs["y"], name) == read


def test_grpc_errors(client):
    x = {"x": tensor([1])}
    with refused("NOT_FOUND", "Servable not found for request: Latest(nobody)"):
        client.predict("nobody", x)
    with refused("NOT_FOUND", "Specific(half, 0)"):
        client.predict("half", x, version={"value": 0})
    with refused("FAILED_PRECONDITION", 'Serving signature key "s" not found.'):
        client.predict("half", x, signature_name="s")
    with refused("INVALID_ARGUMENT", "Missing ModelSpec"):
        client.call("Predict", inputs=x)
    with refused("INVALID_ARGUMENT", "input 'x' has datatype INT32"):
        client.predict("half", {"x": tensor([1], INT32, "int_val")})
    with refused("INVALID_ARGUMENT", "input 'x': tensor_content has 3 bytes; expected 4"):
        client.predict("half", {"x": tensor([1]) | {"tensor_content": b"abc"}})


def test_a_small_request_stays_small(client):
    def repeated(size):
        return {"x": tensor([1]) | {"tensor_shape": {"dim": [{"size": size}]}}}

    assert len(client.predict("float", repeated(1 << 20)).outputs["y"].float_val) == 1 << 20
    for size in 1 << 22, 1 << 40:
        with refused("RESOURCE_EXHAUSTED", "send every value"):
            client.predict("float", repeated(size))
    ranking = {"context": {"user": "x" * 20_000}, "examples": [{}] * 10_000}
    assert "send fewer examples" in client.post("half:regress", ranking).json()["error"]
    with refused("RESOURCE_EXHAUSTED", "send every value"):
        long = tensor(np.zeros(1000), STRING, "string_val") | {"string_val": [bytes(1 << 20)]}
        client.predict("string", {"x": long})


def test_output_filter(client):
    inputs = {"a": tensor([[1, 2]]), "b": tensor([3], INT64, "int64_val")}
    request = {"model_spec": {"name": "pair", "version_label": "1"}, "inputs": inputs}
    assert list(client.call("Predict", **request, output_filter=["d"]).outputs) == ["d"]
    for names, error in (["e"], "no output 'e'"), (["d", "d"], "twice"):
        with refused("INVALID_ARGUMENT", error):
            client.call("Predict", **request, output_filter=names)


def test_eleven_megabytes(client):
    x = np.arange(11 << 18, dtype=np.float32)
    given = {
        "dtype": FLOAT,
        "tensor_shape": {"dim": [{"size": x.size}]},
        "tensor_content": x.tobytes(),
    }
    assert np.array_equal(client.predict("float", {"x": given}).outputs["y"].float_val, x)


def test_damaged_messages_are_read_as_protobuf_reads_them(client):
    rng = random.Random(0)
    shape = field(2, field(2, field(1, 12)))
    values = field(10, bytes(range(120, 131)) + b"\1\1\1\1")
    whole = field(1, field(1, "int64")) + entry(2, "x", field(1, INT64), shape, values)
    answered = 0
    for _ in range(300):
        data = bytearray(whole)
        data[rng.randrange(9, len(data))] = rng.randrange(256)
        try:
            got = client.call("Predict", bytes(data)).outputs["y"].int64_val
        except grpc.RpcError as error:
            assert error.code().name in ("INVALID_ARGUMENT", "UNIMPLEMENTED")
            continue
        sent = list(client.message("PredictRequest").FromString(bytes(data)).inputs["x"].int64_val)
        assert got == (sent + (sent or [0])[-1:] * len(got))[: len(got)]
        answered += 1
    assert answered > 50


def test_under_the_other_names(kiln_program, build_dir, tmp_path):
    """Triton's clients see a vector as [-1,1]; TensorFlow Serving's do not."""
    files = {"half/1/model.onnx": affine(["n"])} | folder("step", constant(2))
    write_files(tmp_path, files | ensemble("twice", "step", "step"))
    for program in kiln_program, build_dir / "tritonserver":
        with client_of(program, f"--model-repository={tmp_path}") as client:
            assert client.server.get("/v2/models/half").json()["inputs"][0]["shape"] == [-1, 1]
            assert client.ask("half:predict", instances=[2, 4]) == {"predictions": [3, 4]}
            assert client.ask("twice:predict", inputs=[[0, 4, 8]]) == {"outputs": [[3, 4, 5]]}
            assert client.server.get("/v1/models/twice/metadata").status == 200
            metadata = client.server.get("/v1/models/half/metadata").json()["metadata"]
            (signature,) = metadata["signature_def"]["signature_def"].values()
            assert len(signature["inputs"]["x"]["tensor_shape"]["dim"]) == 1
