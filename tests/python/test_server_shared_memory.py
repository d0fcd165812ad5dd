"""System shared memory: registering it, passing tensors through it, and losing it."""

import os
import uuid
from pathlib import Path

import numpy as np
import pytest
import tritonclient.utils.shared_memory as shm

from management import Client, both_protocols
from server_models import affine
from serving import serve_repository

FILES = {"m/1/model.onnx": affine(["n", 2])}
SIZE = 1 << 16


@pytest.fixture(scope="module")
def server(kiln_program, tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    with serve_repository(kiln_program, root, FILES, "--allow-client-shm=true") as running:
        yield running


@pytest.fixture
def client(server, protocol):
    client = Client(server, protocol)
    yield client
    client.unregister_system_shared_memory()


@pytest.fixture
def memory():
    """The key and the handle of a new object."""
    key = f"/kiln-test-{uuid.uuid4()}"
    handle = shm.create_shared_memory_region("test", key, SIZE)
    yield key, handle
    shm.destroy_shared_memory_region(handle)


def tensors(client, rows, source, target):
    """`source` and `target` are each a region's name and an offset."""
    x = client.module.InferInput("x", [rows, 2], "FP32")
    y = client.module.InferRequestedOutput("y")
    x.set_shared_memory(source[0], rows * 8, source[1])
    y.set_shared_memory(target[0], rows * 8, target[1])
    return {"model_name": "m", "inputs": [x], "outputs": [y]}


@both_protocols
def test_it_is_refused_without_its_flag(kiln_program, tmp_path, memory, protocol):
    with serve_repository(kiln_program, tmp_path, FILES) as closed:
        client = Client(closed, protocol)
        error = client.refusal("UNIMPLEMENTED", "register_system_shared_memory", "r", memory[0], 8)
        assert "--allow-client-shm=true" in error
        assert client.regions() == {}


@both_protocols
def test_register_list_and_unregister(client, memory):
    key, _ = memory
    names = ["m", "z", "a", "a b", "y"]
    for offset, name in enumerate(names):
        client.register_system_shared_memory(name, key, 100, offset)
    assert client.regions() == {name: (key, offset, 100) for offset, name in enumerate(names)}
    assert client.regions("z") == {"z": (key, 1, 100)}
    error = client.refusal("INVALID_ARGUMENT", "register_system_shared_memory", "a", key, 8)
    assert "already" in error
    for name in "m", "m", "never":
        client.unregister_system_shared_memory(name)
    assert "'m'" in client.refusal("NOT_FOUND", "regions", "m")
    assert sorted(client.regions()) == ["a", "a b", "y", "z"]
    client.unregister_system_shared_memory()
    assert client.regions() == {}


@both_protocols
@pytest.mark.parametrize("offset", [0, 4097])
def test_tensors_pass_through_it(client, memory, offset):
    key, handle = memory
    x = np.arange(2000, dtype=np.float32).reshape(-1, 2)
    client.register_system_shared_memory("in", key, 10000, offset)
    client.register_system_shared_memory("out", key, x.nbytes, SIZE - x.nbytes)
    shm.set_shared_memory_region(handle, [x], offset + 16)
    client.infer(**tensors(client, 1000, ("in", 16), ("out", 0)))
    y = shm.get_contents_as_numpy(handle, np.float32, x.shape, SIZE - x.nbytes).copy()
    np.testing.assert_array_equal(y, x / 2 + 2)


@both_protocols
def test_bounds_hold_even_where_sums_would_wrap(client, memory):
    key, _ = memory
    register = "INVALID_ARGUMENT", "register_system_shared_memory", "r"
    for size, offset in (SIZE + 1, 0), (8, SIZE - 7), (16, 2**64 - 8), (2**64 - 8, 16):
        assert f"which has {SIZE} bytes" in client.refusal(*register, key, size, offset)
    assert "above 0" in client.refusal(*register, key, 0)
    assert "No such file" in client.refusal(*register, key + "-not", 8)
    assert client.regions() == {}

    client.register_system_shared_memory("r", key, 64)
    for source, target in (57, 0), (0, 57), (2**63 - 4, 0), (0, 2**63 - 4):
        request = tensors(client, 1, ("r", source), ("r", target))
        assert "has 64 bytes" in client.refusal("INVALID_ARGUMENT", "infer", **request)
    request = tensors(client, 1, ("q", 0), ("r", 0))
    assert "'q'" in client.refusal("NOT_FOUND", "infer", **request)


@both_protocols
@pytest.mark.parametrize(("left", "source", "target"), [(0, 0, 8), (12, 0, 8), (4096, 0, 8192)])
def test_a_truncated_object_is_an_error_and_can_be_registered_again(
    client, memory, left, source, target
):
    key, _ = memory
    request = tensors(client, 1, ("r", source), ("r", target))
    client.register_system_shared_memory("r", key, SIZE)
    os.truncate(Path("/dev/shm") / key[1:], left)
    assert "was truncated" in client.refusal("INVALID_ARGUMENT", "infer", **request)

    os.truncate(Path("/dev/shm") / key[1:], SIZE)
    client.unregister_system_shared_memory("r")
    client.register_system_shared_memory("r", key, SIZE)
    client.infer(**request)
    assert shm.get_contents_as_numpy(memory[1], np.float32, [2], target).tolist() == [2, 2]


@both_protocols
def test_there_are_no_cuda_regions(client):
    assert client.get_cuda_shared_memory_status() in ([], {"regions": {}})
    client.unregister_cuda_shared_memory()
    client.unregister_cuda_shared_memory("r")
    error = client.refusal("UNIMPLEMENTED", "register_cuda_shared_memory", "r", b"AAAA", 0, 8)
    assert "use system shared memory" in error
