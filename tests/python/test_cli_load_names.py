"""kiln bench --url, against Kiln under the names of other servers."""

import json

import numpy as np
import pytest

from amd_models import scaling, scaling_toml
from load_models import TYPES, passing_on, url
from serving import Server, serve_repository, write_files


def compare(cli, model, first, second, *arguments):
    flags = "--url", first, "--against", second, "--tolerance=0", "--seconds=0", "--json"
    return json.loads(cli("bench", model, *flags, *arguments).stdout)


@pytest.fixture(scope="module")
def tfserving(build_dir, tmp_path_factory):
    files = {"7/model.onnx": passing_on([*TYPES, np.float16])}
    base = write_files(tmp_path_factory.mktemp("base"), files)
    program = build_dir / "tensorflow_model_server"
    with Server(program, "--model_name=m", f"--model_base_path={base}") as server:
        yield server


@pytest.mark.parametrize(
    ("scheme", "protocol"),
    [("http", "tfserving"), ("grpc", "tfserving"), ("grpc", "tfserving-typed")],
)
def test_tensorflow_serving_agrees_with_kserve(cli, tfserving, scheme, protocol):
    flags = "--protocol", protocol, "--against-protocol=kserve", "--model-version=7", "--batch=3"
    report = compare(cli, "m", url(tfserving, scheme), url(tfserving), *flags)
    assert [row["protocol"] for row in report["results"]] == [protocol, "kserve"]
    found = [(row["elements"], row["varies"]) for row in report["differences"]]
    assert found == [(16 * 3 * 2, True)] * (len(TYPES) + 1)


def test_a_signature_chooses_tensorflow_servings_protocol(cli, tfserving):
    ends = url(tfserving, "http"), url(tfserving)
    report = compare(cli, "m", *ends, "--signature=serving_default", "--output=y1")
    assert [row["protocol"] for row in report["results"]] == ["tfserving"] * 2
    assert [row["output"] for row in report["differences"]] == ["y1"]
    for address in ends:
        flags = "--url", address, "--signature=other"
        assert "no signature 'other'" in cli("bench", "m", *flags, status=1).stderr


def test_amds_server(cli, build_dir, tmp_path):
    files = {"m/1/m.onnx": scaling(2), "m/config.toml": scaling_toml("m")}
    program = build_dir / "amdinfer-server"
    protocols = "--protocol=kserve-json", "--against-protocol=kserve-typed"  # as AMD's own needs
    with serve_repository(program, tmp_path, files, "--repository-load-existing") as server:
        report = compare(cli, "m", url(server, "http"), url(server), "--range=x=4,4", *protocols)
    assert report["differences"][0]["largest_value"] == 8
