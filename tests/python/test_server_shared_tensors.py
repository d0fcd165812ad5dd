"""Inputs and outputs in shared memory, on both protocols."""

import os

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from tritonclient.utils import (
    InferenceServerException,
    deserialize_bytes_tensor,
    np_to_triton_dtype,
    serialize_byte_tensor,
)

from cli_models import identity
from scheduling import Callers, gated, wait_until
from server_models import pair
from serving import PATIENCE, serve_repository

SIZE = 1 << 20
FILES = {
    "pair/1/model.onnx": pair(np.float32, np.int64),
    "text/1/model.onnx": identity(object, ["n"]),
    "gated/1/model.onnx": gated(),
    "gated/config.pbtxt": "instance_group { count: 1 }",
}
A, B = np.float32([[1.5, -2]]), np.array([[2**62 + 1, -1]])


@pytest.fixture(scope="module")
def server(kiln_program, tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    with serve_repository(kiln_program, root, FILES, "--allow-client-shm=true") as running:
        yield running


class Session:
    """A client, and a file that it has registered as the region "r"."""

    def __init__(self, module, client, file):
        self.module, self.client, self.file = module, client, file

    def input(self, name, array, offset=None):
        item = self.module.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
        if offset is None:
            return item.set_data_from_numpy(array)
        data = serialize_byte_tensor(array).item() if array.dtype == object else array.tobytes()
        os.pwrite(self.file, data, offset)
        return item.set_shared_memory("r", len(data), offset)

    def output(self, name, size=None, offset=0):
        item = self.module.InferRequestedOutput(name)
        if size is not None:
            item.set_shared_memory("r", size, offset)
        return item


@pytest.fixture(params=["http", "grpc"])
def session(request, server):
    client = server.client if request.param == "http" else server.grpc_client
    key = f"/kiln-test-tensors-{os.getpid()}"
    file = os.open(f"/dev/shm{key}", os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        os.ftruncate(file, SIZE)
        client.register_system_shared_memory("r", key, SIZE)
        yield Session(getattr(tritonclient, request.param), client, file)
        client.unregister_system_shared_memory("r")
    finally:
        os.close(file)
        os.unlink(f"/dev/shm{key}")


@pytest.mark.parametrize("offset", [0, 3])
def test_shared_and_plain_tensors_mix(session, offset):
    inputs = [session.input("a", A, offset), session.input("b", B)]
    outputs = [session.output("d", 64, 101), session.output("c")]
    result = session.client.infer("pair", inputs, outputs=outputs)
    assert os.pread(session.file, 17, 101) == B.tobytes() + b"\0"
    d = result.get_output("d")
    assert (d["shape"] if isinstance(d, dict) else d.shape) == [1, 2]
    np.testing.assert_array_equal(result.as_numpy("c"), A)


def test_outputs_may_overwrite_inputs(session):
    a, b = np.arange(40000, dtype=np.float32).reshape(-1, 2), np.arange(40000).reshape(-1, 2)
    inputs = [session.input("a", a, 0), session.input("b", b, a.nbytes)]
    outputs = [session.output("d", b.nbytes, 0), session.output("c", a.nbytes, b.nbytes)]
    session.client.infer("pair", inputs, outputs=outputs)
    assert os.pread(session.file, a.nbytes + b.nbytes, 0) == b.tobytes() + a.tobytes()


def test_writing_cannot_change_a_request_that_has_arrived(server, session):
    """Else a value could change between its check and its use."""
    callers = Callers(server, session.module.__name__.removeprefix("tritonclient."))
    inputs = [session.input("x", np.float32([[7]]), 0), session.input("size", np.int64([1, 1]), 8)]

    def infer():
        with callers.client() as client:
            return client.infer("gated", inputs)

    with callers.occupying("gated"):
        future = callers.pool.submit(infer)
        wait_until(lambda: callers.pending("gated") == 1)
        os.pwrite(session.file, b"\xff" * 24, 0)
    assert future.result(PATIENCE).as_numpy("y").tolist() == [[7]]


def test_strings(session):
    x = np.array([b"", "it\u2019s".encode(), b"\xff\0"], object)
    session.client.infer("text", [session.input("x", x, 1)], outputs=[session.output("y", 20, 99)])
    assert deserialize_bytes_tensor(os.pread(session.file, 20, 99)).tolist() == x.tolist()


def test_refusals(session):
    def error(a=None, output=None):
        inputs = [a or session.input("a", A), session.input("b", B)]
        with pytest.raises(InferenceServerException) as caught:
            session.client.infer("pair", inputs, outputs=[output or session.output("c")])
        return caught.value.message()

    def placed(*place):
        return session.input("a", A).set_shared_memory(*place)

    assert "8 bytes, but its shared_memory_byte_size is 7" in error(output=session.output("c", 7))
    assert "output 'c'" in error(output=session.output("c", 8, SIZE - 7))
    assert "it has 12 bytes, but 2 FP32 elements take 8" in error(placed("r", 12))
    assert "input 'a'" in error(placed("r", 8, 2**63 - 1))
    assert "'nowhere'" in error(placed("nowhere", 8))
    a = session.input("a", A, 8192)
    os.ftruncate(session.file, 0)
    assert "'r'" in error(a)
