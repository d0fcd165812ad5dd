"""AMD Inference Server's own Python client, against the program under that server's name."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import oracle
import zoo
from amd_models import IMAGE, MEANS, REPOSITORY, tensor, toml
from serving import serve_repository
from zoo import from_tensorflow
from zoo.agreement import TOLERANCE, relative_error


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="module")
def server(build_dir, root):
    with serve_repository(build_dir / "amdinfer-server", root, REPOSITORY) as running:
        yield running


@pytest.fixture(params=["http", "grpc"])
def client(request, tool, server, tmp_path):
    """Makes calls, each as (method, arguments...), and returns their results."""
    port = server.grpc_port if request.param == "grpc" else server.port

    def saved(array):
        path = tmp_path / f"{id(array)}.npy"
        np.save(path, array)
        return str(path)

    def run(*calls):
        done = tool(
            "amdinfer_python",
            Path(__file__).with_name("amdinfer_calls.py"),
            request.param,
            f"{server.host}:{port}",
            input=json.dumps(calls, default=saved),
            env=os.environ | {"HOME": str(tmp_path)},  # where it keeps a log
        )
        return json.loads(done.stdout.splitlines()[-1])

    return run


def test_a_repository(client):
    x = np.float32([1, 2, 3])
    expected = [
        (("waitUntilServerReady",), None),
        (("serverLive",), True),
        (("serverHasExtension", "tfzendnn"), True),
        (("serverHasExtension", "vitis"), False),
        (("hasHardware", "DPUCADF8H", 1), False),
        (("modelReady", "means"), False),
        (("modelLoad", "means"), None),
        (("waitUntilModelReady", "means"), None),
        (("modelMetadata", "means"), [["images_in", [2, 2, 3]]]),
        (("modelInfer", "means", IMAGE), [[[3], MEANS.tolist()]]),
        (("modelLoad", "chain", {"batch_size": 2}), None),
        (("modelInfer", "chain", IMAGE), [[[3], (10 * MEANS).tolist()]]),
        (("modelLoad", "scale", {}, "2"), None),
        (("modelInfer", "scale", x, "2"), [[[3], [3, 6, 9]]]),
        (("modelUnload", "scale", "2"), None),
        (("modelUnload", "chain"), None),
        (("modelList",), ["means"]),
        (("unloadModels", ["means"]), None),
        (("modelList",), []),
    ]
    calls = [call for call, _ in expected]
    assert client(*calls) == [result for _, result in expected]


def test_errors_reach_the_client(client):
    fpga, absent = client(("workerLoad", "xmodel", {}), ("modelInfer", "absent", IMAGE))
    assert fpga.startswith("BadStatus")
    assert "is for an FPGA" in fpga
    assert "unknown model: 'absent'" in absent


def frozen_resnet50():
    inputs, outputs = from_tensorflow.samples("resnet50")[1]
    file = from_tensorflow.model_file("resnet50", "frozen")
    return file, inputs["input_1"], outputs["predictions"]


def torchscript_resnet50():
    """Made by torch.jit.script, as AMD's converter makes its files."""
    name = "torchvision_resnet50"
    inputs = zoo.samples(name)[1]
    (logits,) = oracle.reference(zoo.model_file(name))(inputs).values()
    return zoo.model_file(name, "scripted"), *inputs.values(), logits


@pytest.mark.parametrize(
    ("worker", "platform", "nodes", "make"),
    [
        ("tfzendnn", "tensorflow_graphdef", ("input_1", "predictions"), frozen_resnet50),
        ("ptzendnn", "pytorch_torchscript", ("input", "output"), torchscript_resnet50),
    ],
)
def test_resnet50_as_a_worker_and_from_the_repository(client, root, worker, platform, nodes, make):
    file, images, want = make()
    # AMD's examples give this shape for both layouts, in configs and in requests.
    shape, name = [224, 224, 3], f"resnet50_{worker}"
    items = [image.reshape(shape) for image in images[:2]]
    if not (root / name).exists():
        (root / name / "1").mkdir(parents=True)
        (root / name / "1" / file.name).symlink_to(file)
        config = toml(name, platform, [tensor(nodes[0], shape)], [tensor(nodes[1], [1000])])
        (root / name / "config.toml").write_text(config)
    parameters = {"model": str(file), "input_size": 224, "output_classes": 1000, "batch_size": 2}
    if worker == "tfzendnn":
        parameters |= {"input_node": nodes[0], "output_node": nodes[1], "intra_op": 64}

    endpoint, _, from_worker, _, _, from_repository, _, left = client(
        ("workerLoad", worker, parameters),
        ("waitUntilModelReady", worker),
        ("inferAsyncOrdered", worker, *items),
        ("workerUnload", worker),
        ("modelLoad", name),
        ("inferAsyncOrdered", name, *items),
        ("modelUnload", name),
        ("modelList",),
    )
    assert (endpoint, left) == (worker, [])
    assert relative_error(want[0], want[1]) > 10 * TOLERANCE
    for answers in from_worker, from_repository:
        for ((got_shape, got),), expected in zip(answers, want[:2], strict=True):
            assert got_shape == [1000]
            assert relative_error(np.array(got), expected) < TOLERANCE
