"""Plugins that take operators: the example, and one that takes each path through the runtime."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import kiln
from cli_models import save
from onnx_text import parse
from serving import Server
from timelines import load_events, slices_of

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = ROOT / "examples/plugin/snake.onnx"
ENDS = "(float[n] x) => (float[m] y)"
X = np.float32([[1, 2], [-3, 0.5]])


def snake(x, alpha):
    return x + np.sin(alpha * x) ** 2 / alpha


EXPECTED = snake(X @ np.float32([[1, 0, 0.5], [0, 1, -0.5]]), 2)


@pytest.fixture(scope="module")
def plugins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugins")
    for source in ROOT / "examples/plugin/snake.c", ROOT / "tests/plugins/picky.c":
        flags = "-shared", "-fPIC", f"-I{ROOT}/include", "-lm"
        subprocess.run(["cc", source, *flags, "-o", folder / f"{source.stem}.so"], check=True)
    return folder


@pytest.fixture(autouse=True)
def installed(plugins, monkeypatch):
    monkeypatch.setenv("KILN_PLUGIN_PATH", str(plugins))


def with_snake(text, **weights):
    model = parse(18, text, **weights)
    model.opset_import.append(onnx.helper.make_opsetid("com.example", 1))
    return model


def load(model, engine, **context):
    return kiln.Model(model.SerializeToString(), kiln.Context(2, **context), engine=engine)


@pytest.mark.parametrize("options", [[], ["--engine=snake"]])
def test_the_example_runs(cli, tmp_path, options):
    np.save(tmp_path / "x.npy", X)
    log = cli("run", EXAMPLE, "--input=x.npy", "--output-dir=.", *options, cwd=tmp_path).stderr
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), EXPECTED, rtol=1e-6)
    assert ("the engine 'snake' runs this model" in log) == (not options)


def test_the_example_is_served_and_batched(kiln_program):
    with Server(kiln_program, EXAMPLE) as server:
        assert "snake runs 1 of 2 layers, on libm, and kiln 1" in server.log
        np.testing.assert_allclose(server.infer("snake", {"x": X}).as_numpy("y"), EXPECTED, 1e-6)
    assert kiln.Model(EXAMPLE).signature.batch_dependence is None


def test_fastest_races_only_a_plugin_that_takes_a_layer(kiln_program):
    for model, races in (EXAMPLE, True), (ROOT / "examples/digits/digits.onnx", False):
        with Server(kiln_program, model, "--engine=fastest", "--weight-cache=off") as server:
            assert ("'snake' takes" in server.log) == races


def test_explain_names_the_providers(cli):
    layers = json.loads(cli("explain", EXAMPLE, "--json").stdout)["layers"]
    assert [(layer["name"], layer["provider"], layer["kernel"]) for layer in layers] == [
        ("dense", "kiln", "gemm"),
        ("activation", "snake", "snake_sinf"),
    ]


def test_without_its_plugin_the_operator_is_named(cli, monkeypatch):
    assert "Snake (com.example" in cli("explain", EXAMPLE, "--engine=picky", status=1).stderr
    monkeypatch.setenv("KILN_PLUGIN_PATH", "")
    assert "Snake (com.example" in cli("explain", EXAMPLE, status=1).stderr


def test_the_shape_rule_refuses(cli, tmp_path):
    model = with_snake(ENDS + " { y = com.example.Snake <alpha = 0.0> (x) }")
    assert "snake: 'alpha' must" in cli("info", save(model, tmp_path / "m.onnx"), status=1).stderr


def test_threads_share_a_kernel(cli, tmp_path):
    x = np.linspace(-9, 9, 300_001, dtype=np.float32)
    np.save(tmp_path / "x.npy", x)
    model = save(with_snake(ENDS + " { y = com.example.Snake(x) }"), tmp_path / "m.onnx")
    cli("run", model, "--input=x.npy", "--output-dir=.", "--threads=4", cwd=tmp_path)
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), snake(x, 1), atol=1e-6)


def test_on_constants_and_in_a_loop():
    text = """{
        start = com.example.Snake(c)
        a = Add(x, start)
        y = Loop(turns, , a) <body = turn (int64 i, bool on, float[n] p) => (bool go, float[n] q)
            { go = Identity(on)  q = com.example.Snake(p) }> }"""
    model = with_snake("(float[n] x, int64 turns) => (float[n] y)" + text, c=np.float32([0.5]))
    y = load(model, "snake").run({"x": X[0], "turns": np.array(2)})["y"]
    np.testing.assert_allclose(y, snake(snake(X[0] + snake(0.5, 1), 1), 1), rtol=1e-6)


def test_between_convolutions_it_sees_the_models_layout():
    text = """(float[n, 4, 3, 5] x) => (float[] y) {
        a = Conv(x, w)  b = com.example.Snake(a)  y = Conv(b, w) }"""
    model = load(with_snake(text, w=np.eye(4, dtype=np.float32).reshape(4, 4, 1, 1)), "snake")
    x = np.linspace(-2, 2, 120, dtype=np.float32).reshape(2, 4, 3, 5)
    outputs, layers = model.profile({"x": x})
    np.testing.assert_allclose(outputs["y"], snake(x, 1), atol=1e-6)
    assert [layer.shape[1:] for layer in layers if layer.provider == "snake"] == [(4, 3, 5)]


def test_the_weight_cache_keeps_no_custom_operator(tmp_path):
    table = np.ones((1 << 20, 5), np.float32)
    text = "(int64[n] i) => (float[n, 5] y) { x = Gather(table, i)  y = com.example.Snake(x) }"
    for _ in range(2):
        model = load(with_snake(text, table=table), "", weight_cache=tmp_path)
        assert model.weight_cache == "not used: the model has a custom operator"
        np.testing.assert_allclose(model.run({"i": np.array([7])})["y"], snake(1, 1), rtol=1e-6)


def test_claims_refusals_and_packing():
    text = ENDS + " { a = Mul(x, c)  y = Floor(a) }"
    model = load(parse(18, text, c=np.float32(3)), "picky")
    for length in 2, 4:
        outputs, (scaled, rounded) = model.profile({"x": np.ones(length, np.float32)})
        assert outputs["y"].tolist() == [3 + 1] * length
        described = scaled.provider, scaled.kernel, scaled.isa, scaled.precision, scaled.reason
        assert described == ("picky", "scale", "abacus", "beads", None)
        assert (rounded.provider, rounded.reason) == ("kiln", "picky: it only scales")

    outputs, (scaled, _) = model.profile({"x": np.ones(3, np.float32)})
    assert outputs["y"].tolist() == [3] * 3
    assert (scaled.provider, scaled.reason) == ("kiln", "picky: the length is odd")


def test_an_engine_that_takes_nothing_is_a_warning(cli, tmp_path):
    model = save(parse(18, ENDS + " { y = Floor(x) }"), tmp_path / "m.onnx")
    assert "'picky' took no layer" in cli("explain", model, "--engine=picky").stderr


def test_sizes_that_depend_on_data():
    model = load(parse(18, ENDS + " { a = local.Positive(x)  y = Neg(a) }"), "")
    assert "local.Positive" in model.signature.batch_dependence
    with pytest.raises(kiln.KilnError, match="picky: that is not a number"):
        model.run({"x": np.float32([1, np.nan])})
    for x in [1, -2, 3], [-1, -2, 3], [0], []:
        assert model.run({"x": np.float32(x)})["y"].tolist() == [-each for each in x if each > 0]


def test_a_rule_that_changes_its_mind_is_refused():
    model = load(parse(18, ENDS + " { y = local.Fickle(x) }"), "picky")
    with pytest.raises(kiln.KilnError, match=r"it is float32 \[\], but was float32 \[n\] at load"):
        model.run({"x": X[0]})


def test_every_report_tells_the_providers_apart(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("KILN_VERBOSE", "1")
    trace = tmp_path / "trace.json"
    done = cli("explain", EXAMPLE, "--engine=snake", "--seconds=0", "--trace", trace)
    providers = {"MatMul": "kiln", "Snake": "snake"}
    for op, provider in providers.items():
        assert re.search(rf"{op} +\S+ +{provider} ", done.stdout)
        assert f"{op} provider={provider} " in done.stderr
    shown = {each["args"]["provider"] for each in slices_of(load_events(trace))}
    assert shown == set(providers.values())
