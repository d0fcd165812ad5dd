"""`kiln bench` and `kiln explain`, and the inputs that they generate."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

from cli_models import embedder, identity, model, save, tensor

DIGITS = Path(__file__).parents[2] / "examples" / "digits" / "digits.onnx"


@pytest.fixture
def shapes_used(cli, tmp_path):
    def run(proto, *options):
        path = save(proto, tmp_path / "model.onnx")
        report = json.loads(cli("bench", path, "--seconds=0", "--json", *options).stdout)
        return [item["shape"] for item in report["inputs"]]

    return run


def test_bench_reports_its_figures(cli):
    report = json.loads(cli("bench", DIGITS, "--seconds=0.1", "--threads=1", "--json").stdout)
    assert 0 < report["min_ms"] <= report["median_ms"] <= report["p99_ms"]
    assert report["runs"] * report["mean_ms"] >= 99
    assert report["load_ms"] > 0
    assert report["threads"] == 1
    assert re.search(r"Median +[\d.]+ [nµm]?s\n", cli("bench", DIGITS, "--seconds=0").stdout)


@pytest.mark.parametrize(
    ("declared", "used"),
    [
        (["n", "c", "h", "w"], [1, 3, 224, 224]),
        (["n", "h", "w", 3], [1, 224, 224, 3]),
        ([None, None, 7], [1, 128, 7]),
        (["n", "n"], [1, 1]),
        ([], []),
    ],
)
def test_free_sizes_get_the_stated_defaults(shapes_used, declared, used):
    assert shapes_used(identity("float16", declared)) == [used]


def test_generated_tokens_are_valid_and_follow_the_given_sizes(shapes_used, tmp_path):
    assert shapes_used(embedder()) == [[1, 128]] * 3
    for spelling in "4,9", "4x9", "[4, 9]":
        assert shapes_used(embedder(), f"--shape=attention_mask={spelling}") == [[4, 9]] * 3
    np.save(tmp_path / "ids.npy", np.full((2, 5), 2))
    assert shapes_used(embedder(), f"--input=input_ids={tmp_path}/ids.npy") == [[2, 5]] * 3


@pytest.mark.parametrize("command", ["bench", "explain"])
@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--shape=image=1,-1", "expected up to 8 sizes"),
        ("--shape=1,1,9,8", "with generated data for 'image' [1,1,9,8]"),
        ("--shape=9999999999,9999999999,8,8", "does not fit in memory"),
        ("--precision=f8", "f8"),
        ("--engine=steam", "steam"),
        ("--device=abacus", "abacus"),
    ],
)
def test_bad_choices_are_named(cli, command, option, message):
    assert message in cli(command, DIGITS, option, status=1).stderr


def test_explain_accounts_for_every_layer(cli):
    report = json.loads(cli("explain", DIGITS, "--shape=5,1,8,8", "--seconds=0", "--json").stdout)
    layers, kernels = report["layers"], report["kernels"]
    per_image = 8 * 8 * 9 * (1 * 16 + 16 * 32) + 512 * 10
    assert sum(layer["multiply_adds"] for layer in layers) == 5 * per_image
    assert layers[-1]["shape"] == [5, 10]
    for rows in layers, kernels:
        assert sum(row["time_ms"] for row in rows) == pytest.approx(report["total_ms"])
        assert sum(row["share"] for row in rows) == pytest.approx(1)
    assert sum(kernel["layers"] for kernel in kernels) == len(layers)
    assert kernels == sorted(kernels, key=lambda kernel: -kernel["time_ms"])

    text = cli("explain", DIGITS, "--shape=5,1,8,8", "--seconds=0").stdout
    assert all(f" {layer['kernel']} " in text for layer in layers)
    assert re.search(rf"Total +{len(layers)} .* 100.0%", text)


def test_explain_says_why_a_layer_is_slow(cli, tmp_path):
    node = helper.make_node("MatMul", ["x", "x"], ["y"], "odd\x1b[31m\nname")
    proto = model([node], [tensor("x", "int64", [3, 3])], [tensor("y", "int64", [3, 3])])
    path = save(proto, tmp_path / "integers.onnx")
    (layer,) = json.loads(cli("explain", path, "--seconds=0", "--json").stdout)["layers"]
    assert (layer["name"], layer["kernel"]) == (node.name, "reference")
    text = cli("explain", path, "--seconds=0").stdout
    assert f"[1] {layer['reason']}\n" in text
    assert r"odd\x1b[31m\x0aname" in text
