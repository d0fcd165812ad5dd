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
        for field in "floor_ms", "gap_ms":
            assert sum(row[field] for row in rows) == pytest.approx(report[field])
    assert sum(kernel["layers"] for kernel in kernels) == len(layers)
    assert kernels == sorted(kernels, key=lambda kernel: -kernel["time_ms"])

    text = cli("explain", DIGITS, "--shape=5,1,8,8", "--seconds=0").stdout
    assert all(f" {layer['kernel']} " in text for layer in layers)
    assert re.search(rf"Total +{len(layers)} .* 100.0% .* (compute|memory) ", text)


def explained(cli, tmp_path, nodes, inputs, *options, **constants):
    proto = model(nodes, inputs, [tensor("y", "float32", None)], **constants)
    path = save(proto, tmp_path / "model.onnx")
    return json.loads(cli("explain", path, "--seconds=0", "--json", *options).stdout)


def test_explain_sets_floors_by_the_peaks_that_it_reports(cli, tmp_path):
    nodes, inputs = [helper.make_node("MatMul", ["x", "w"], ["y"])], [tensor("x", "f4", ["n", 64])]
    report = explained(cli, tmp_path, nodes, inputs, "--batch=8", w=np.ones((64, 300), "f4"))
    (layer,) = report["layers"]
    speeds = {level["bytes"]: level["bytes_per_second"] for level in report["bandwidths"]}
    assert speeds.keys() == {2**14, 2**16}  # the first level, and the one below the weights' size
    done = 8 * 64 * 300 - layer["saved_multiply_adds"]
    compute = 1e3 * done / report["peak_multiply_adds_per_second"]
    memory = 1e3 * 4 * (8 * (64 + 300) / speeds[2**14] + 64 * 300 / speeds[2**16])
    assert layer["compute_floor_ms"] == pytest.approx(compute)
    assert layer["memory_floor_ms"] == pytest.approx(memory)
    assert layer["floor_ms"] == pytest.approx(max(compute, memory))
    assert layer["floor_ms"] == layer[f"{layer['bound']}_floor_ms"]
    assert layer["gap_ms"] == pytest.approx(max(layer["time_ms"] - layer["floor_ms"], 0))


def test_explain_counts_the_work_that_winograd_does(cli, tmp_path):
    nodes = [helper.make_node("Conv", ["x", "w"], ["y"], pads=[1] * 4)]
    inputs, filters = [tensor("x", "f4", [1, 64, 48, 48])], np.ones((64, 64, 3, 3), "f4")
    layers = explained(cli, tmp_path, nodes, inputs, w=filters)["layers"]
    (layer,) = [layer for layer in layers if layer["kernel"].startswith("winograd")]
    assert layer["multiply_adds"] == 48 * 48 * filters.size
    assert layer["saved_multiply_adds"] >= layer["multiply_adds"] * 5 / 9  # as with 2x2 tiles
    assert layer["bytes"] >= 4 * 2 * 64 * 48 * 48 + filters.nbytes * 16 / 9


@pytest.mark.parametrize("tables", [1, 2])
def test_explain_counts_only_the_rows_that_are_looked_up(cli, tmp_path, tables):
    names = [f"table{i}" for i in range(tables)]
    nodes = [helper.make_node("Gather", [name, f"{name}.ids"], [f"{name}.rows"]) for name in names]
    nodes.append(helper.make_node("Concat", [f"{name}.rows" for name in names], ["y"], axis=1))
    inputs = [tensor(f"{name}.ids", "int64", ["n"]) for name in names]
    constants = {name: np.full((10_000, 16), i, "f4") for i, name in enumerate(names)}
    report = explained(cli, tmp_path, nodes, inputs, "--batch=3", **constants)
    lookups = [layer for layer in report["layers"] if layer["op"] in ("Gather", "Embeddings")]
    assert sum(layer["bytes"] for layer in lookups) == tables * 3 * (8 + 2 * 16 * 4)
    assert {layer["bound"] for layer in lookups} == {"memory"}


def test_explain_says_why_a_layer_is_slow(cli, tmp_path):
    node = helper.make_node("MatMul", ["x", "x"], ["y"], "odd\x1b[31m\nname")
    proto = model([node], [tensor("x", "int64", [3, 3])], [tensor("y", "int64", [3, 3])])
    path = save(proto, tmp_path / "integers.onnx")
    (layer,) = json.loads(cli("explain", path, "--seconds=0", "--json").stdout)["layers"]
    assert (layer["name"], layer["kernel"]) == (node.name, "reference")
    text = cli("explain", path, "--seconds=0").stdout
    assert f"[1] {layer['reason']}\n" in text
    assert r"odd\x1b[31m\x0aname" in text
