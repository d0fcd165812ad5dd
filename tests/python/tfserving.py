"""For the tests of TensorFlow Serving's protocols that do without TensorFlow. The gRPC messages
come from the server's reflection; tests/models/test_tfserving.py holds them to the real ones."""

import json
from contextlib import contextmanager

import grpc
import numpy as np
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

from serving import PATIENCE, Server, write_files

FLOAT, INT32, STRING, INT64 = 1, 3, 7, 9


def varint(value):
    value %= 1 << 64
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number, *parts):
    """One field of a protobuf message: a number, or texts and bytes in a row."""
    if len(parts) == 1 and isinstance(parts[0], int):
        return varint(number << 3) + varint(parts[0])
    data = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    return varint(number << 3 | 2) + varint(len(data)) + data


def entry(number, key, *value):
    return field(number, field(1, key), field(2, *value))


def saved_model(**signatures):
    """Each signature gives its float vector `x` to the operator that it names, and returns `y`."""
    shape = field(2, field(1, -1))
    placeholder = entry(5, "dtype", field(6, FLOAT)), entry(5, "shape", field(7, shape))
    nodes, definitions = [field(1, field(1, "x"), field(2, "Placeholder"), *placeholder)], []
    for name, op in signatures.items():
        nodes.append(
            field(1, field(1, name), field(2, op), field(3, "x"), entry(5, "T", field(6, FLOAT)))
        )
        x, y = (field(1, f"{node}:0") + field(2, FLOAT) + field(3, shape) for node in ("x", name))
        method = field(3, "tensorflow/serving/predict")
        definitions.append(entry(5, name, entry(1, "x", x), entry(2, "y", y), method))
    return field(1, 1) + field(2, field(1, field(4, "serve")), field(2, *nodes), *definitions)


def config_file(**models):
    """Each model is its base path, or that and more settings."""
    text = ""
    for name, model in models.items():
        path, more = model if isinstance(model, tuple) else (model, "")
        text += (
            f"config {{ name: '{name}' base_path: '{path}' model_platform: 'tensorflow' {more}}}"
        )
    return f"model_config_list {{\n{text}\n}}"


def tensor(array, dtype=FLOAT, values="float_val"):
    shape = {"dim": [{"size": size} for size in np.shape(array)]}
    return {"dtype": dtype, "tensor_shape": shape, values: np.ravel(array).tolist()}


class Client:
    """Calls one server over REST and gRPC."""

    def __init__(self, server):
        self.server = server
        self.channel = grpc.insecure_channel(
            f"{server.host}:{server.grpc_port}", [("grpc.max_receive_message_length", -1)]
        )
        self.pool = descriptor_pool.DescriptorPool()
        reflect = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"
        asked = field(4, "tensorflow.serving.ModelService")
        (reply,) = self.channel.stream_stream(reflect)(iter([asked]))
        (files,) = (f.data for f in UnknownFieldSet(Empty.FromString(reply)) if f.field_number == 4)
        waiting = {f.name: f for f in descriptor_pb2.FileDescriptorSet.FromString(files).file}

        def add(name):
            if file := waiting.pop(name, None):
                for dependency in file.dependency:
                    add(dependency)
                self.pool.Add(file)

        add(next(iter(waiting)))

    def message(self, name):
        descriptor = self.pool.FindMessageTypeByName(f"tensorflow.serving.{name}")
        return message_factory.GetMessageClass(descriptor)

    def call(self, name, request=None, timeout=PATIENCE, **fields):
        """Sends the fields, or a request that is a message or bytes."""
        service = "Model" if name.endswith(("Status", "Request")) else "Prediction"
        method = self.pool.FindMethodByName(f"tensorflow.serving.{service}Service.{name}")
        request = self.message(method.input_type.name)(**fields) if request is None else request
        data = request if isinstance(request, bytes) else request.SerializeToString()
        path = f"/{method.containing_service.full_name}/{name}"
        reply = self.channel.unary_unary(path)(data, timeout=timeout)
        return self.message(method.output_type.name).FromString(reply)

    def predict(self, model, inputs, **spec):
        return self.call("Predict", model_spec={"name": model, **spec}, inputs=inputs)

    def reload(self, **models):
        request = self.message("ReloadConfigRequest")()
        text_format.Parse(config_file(**models), request.config)
        return self.call("HandleReloadConfigRequest", request)

    def post(self, path, body, headers=None):
        body = json.dumps(body) if isinstance(body, dict) else body
        return self.server.request("POST", f"/v1/models/{path}", body, headers)

    def ask(self, path, **body):
        reply = self.post(path, body)
        assert reply.status == 200, reply.body
        return reply.json()

    def states(self, model):
        statuses = self.server.get(f"/v1/models/{model}").json().get("model_version_status", [])
        return {int(status["version"]): status["state"] for status in statuses}


@contextmanager
def client_of(program, *arguments, **options):
    with Server(program, *arguments, **options) as server:
        client = Client(server)
        with client.channel:
            yield client


@contextmanager
def serve_folders(build_dir, root, files, *arguments, **options):
    """Each folder of `root` is the base path of a model."""
    write_files(root, files)
    models = {path.name: path for path in root.iterdir() if path.is_dir()}
    write_files(root, {"models.config": config_file(**models)})
    listed = f"--model_config_file={root / 'models.config'}"
    with client_of(build_dir / "tensorflow_model_server", listed, *arguments, **options) as client:
        yield client


@contextmanager
def refused(code, text):
    with pytest.raises(grpc.RpcError) as caught:
        yield
    assert caught.value.code().name == code, caught.value.details()
    assert text in caught.value.details()
