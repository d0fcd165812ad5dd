"""Choosing an engine, with a plugin that answers 2 x whatever the model says."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import kiln
from cli_models import save
from onnx_text import parse
from serving import Server, json_request, write_files
from timelines import load_events, slices_of

ROOT = Path(__file__).resolve().parents[2]
ENDS = "(float[n] x) => (float[n] y)"
UNKNOWN = parse(18, ENDS + " { y = local.Twice(x) }")
SQUARES = parse(18, ENDS + " { y = Mul(x, x) }")
# Thousands of times slower than the plugin.
DOUBLES_SLOWLY = parse(
    18,
    ENDS
    + """ {
        same = Loop(turns, , x) <body = turn (int64 i, bool on, float[n] a) => (bool go, float[n] b)
            { go = Identity(on)  b = Neg(a) }>
        y = Add(same, x) }""",
    turns=np.array(10000),
)
X = np.float32([1, 3, 5])


@pytest.fixture(scope="module")
def plugins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugins")
    builds = {"mock": [], "newer": ['-DMOCK_NAME="newer"', "-DMOCK_ABI=999"], "misnamed": []}
    builds["layered"] = ['-DMOCK_NAME="layered"', "-DMOCK_LAYERS"]
    builds["unlinked"] = ["-Dmalloc=absent_malloc"]
    for name, flags in builds.items():
        (folder / name).mkdir()
        source, plugin = ROOT / "tests/plugins/mock.c", folder / name / f"{name}.so"
        command = ["cc", "-shared", "-fPIC", f"-I{ROOT}/include", *flags, source, "-o", plugin]
        subprocess.run(command, check=True)
    return write_files(folder, {"junk/junk.so": "not a library"})


@pytest.fixture
def install(plugins, monkeypatch):
    def run(*names):
        monkeypatch.setenv("KILN_PLUGIN_PATH", ":".join(str(plugins / name) for name in names))

    run("mock")
    return run


@pytest.fixture
def answer(cli, tmp_path):
    """Returns the output and what was logged, or with `status` only the latter."""

    def run(model, *options, status=0):
        np.save(tmp_path / "x.npy", X)
        arguments = save(model, tmp_path / "m.onnx"), "--input=x.npy", "--output-dir=.", *options
        log = cli("run", *arguments, status=status, cwd=tmp_path).stderr
        return log if status else (np.load(tmp_path / "y.npy").tolist(), log)

    return run


def test_kiln_is_the_default(install, answer):
    assert answer(SQUARES) == ([1, 9, 25], "")
    assert answer(SQUARES, "--engine=mock") == ([2, 6, 10], "")


def test_a_model_that_kiln_cannot_run_goes_to_a_plugin(install, answer):
    install("junk", "mock")
    output, log = answer(UNKNOWN)
    assert output == [2, 6, 10]
    assert "the engine 'mock' runs this model" in log
    assert "Twice" in log
    assert "Twice" in answer(UNKNOWN, "--engine=kiln", status=1)
    install()
    assert "`make plugin-onnxruntime`" in answer(UNKNOWN, status=1)


@pytest.mark.parametrize(
    ("engine", "message"),
    [
        ("newer", "built for plugin ABI 999"),
        ("misnamed", "must call itself 'misnamed'"),
        ("junk", "cannot load the plugin 'junk'"),
        ("unlinked", "another version of a library that it needs"),
        ("mkldnn", "`make plugin-onednn` installs it"),
        ("../mock/mock", "there is no engine '../mock/mock'"),
    ],
)
def test_a_plugin_that_cannot_be_used(install, answer, engine, message):
    install("newer", "misnamed", "junk", "unlinked")
    assert message in answer(SQUARES, f"--engine={engine}", status=1)


def test_a_format_that_the_engine_does_not_read(install, cli):
    done = cli("bench", ROOT / "examples/digits/digits.pb", "--engine=mock", status=1)
    assert "its format is graphdef, but the engine 'mock' reads only: onnx" in done.stderr


def test_explain_names_the_provider(install, cli, tmp_path):
    model = save(SQUARES, tmp_path / "m.onnx")
    report = json.loads(cli("explain", model, "--engine=mock", "--json", "--seconds=0.01").stdout)
    assert report["engine"] == "mock"
    assert [layer["provider"] for layer in report["layers"]] == ["mock"]


def test_explain_makes_up_no_floor_for_a_library(install, cli, tmp_path):
    install("layered")
    arguments = "explain", save(SQUARES, tmp_path / "m.onnx"), "--engine=layered", "--seconds=0"
    report = json.loads(cli(*arguments, "--json", "--trace", tmp_path / "trace.json").stdout)
    assert [layer["time_ms"] for layer in report["layers"]] == [0.001, 0.002, 0.004]
    assert {row["gap_ms"] for row in [report, *report["layers"], *report["kernels"]]} == {None}
    assert re.search(r"third .* layered +jit +f32 +4.00 µs +57.1%\n", cli(*arguments).stdout)
    (call,) = slices_of(load_events(tmp_path / "trace.json"))
    assert (call["name"], call["args"]["provider"]) == ("reorder → third", "layered")


def test_compare_matches_layers_and_gives_reasons(install, cli, tmp_path):
    install("layered", "mock", "newer")
    model = parse(
        18, ENDS + " { [first] a = Softmax(x) [second] b = Hardmax(a) [third] y = Sin(b) }"
    )
    arguments = "explain", save(model, tmp_path / "m.onnx"), "--compare", "--seconds=0"
    report = json.loads(cli(*arguments, "--json").stdout)
    engines = {each["engine"]: each for each in report["engines"]}
    assert "plugin ABI 999" in engines.pop("newer")["error"]
    assert {name: each["agrees"] for name, each in engines.items()} == {
        "kiln": True,
        "layered": False,
        "mock": False,
    }
    assert [layer["time_ms"].get("layered") for layer in report["layers"]] == [0.002, None, 0.004]
    assert all(layer["time_ms"].keys() - {"layered"} == {"kiln"} for layer in report["layers"])
    assert report["other_layers_ms"] == {"layered": 0.001}

    text = cli(*arguments).stdout
    assert re.search(r"second .* fused\n", text)
    assert re.search(r"mock .* disagrees +mock runs it whole", text)
    assert re.search("newer did not run: .*plugin ABI 999", text)


def test_compare_measures_the_difference_and_needs_one_engine(install, cli, tmp_path):
    def compare(model, status=0):
        path = save(model, tmp_path / "m.onnx")
        return cli("explain", path, "--compare", "--seconds=0", "--json", status=status)

    report = json.loads(compare(parse(18, ENDS + " { y = Identity(x) }")).stdout)
    assert [each["difference"] for each in report["engines"]] == [0, pytest.approx(1)]
    report = json.loads(compare(UNKNOWN).stdout)
    assert (report["engine"], report["engines"][1]["error"]) == ("mock", None)
    assert "Twice" in report["engines"][0]["error"]
    install()
    assert "no engine ran the model" in compare(UNKNOWN, status=1).stderr


def test_fastest_leaves_out_an_engine_that_disagrees(install, answer):
    output, log = answer(SQUARES, "--engine=fastest")
    assert output == [1, 9, 25]
    assert "'mock' is left out: its output 'y' differs from that of 'kiln'" in log


def test_fastest_remembers_the_winner(install, kiln_program, tmp_path):
    model = save(DOUBLES_SLOWLY, tmp_path / "m.onnx")
    for expected in "'mock' takes", "'mock' won an earlier race":
        options = "--engine=fastest", f"--weight-cache={tmp_path / 'cache'}"
        with Server(kiln_program, model, *options) as server:
            assert expected in server.log
            assert "mock runs it whole, on Mock 1.0" in server.log


def test_failing_plugins_leave_other_models_serving(install, kiln_program, tmp_path):
    install("mock", "newer")
    files = {}
    for engine in "kiln", "mock", "newer", "openvino":
        files[f"{engine}/1/model.onnx"] = SQUARES
        files[f"{engine}/config.pbtxt"] = f"""max_batch_size: 0
            input {{ name: "x" data_type: TYPE_FP32 dims: -1 }}
            output {{ name: "y" data_type: TYPE_FP32 dims: -1 }}
            parameters {{ key: "kiln.engine" value {{ string_value: "{engine}" }} }}"""
    with Server(kiln_program, "--model-repository", write_files(tmp_path, files)) as server:
        assert "plugin ABI 999" in server.log
        assert "make plugin-openvino" in server.log
        assert "mock: the input is empty" in server.post("mock", json_request(x=X[:0])).error(400)
        for engine, expected in ("kiln", [1, 9, 25]), ("mock", [2, 6, 10]):
            assert server.infer(engine, {"x": X}).as_numpy("y").tolist() == expected


def test_through_the_binding(install):
    model = kiln.Model(SQUARES.SerializeToString(), engine="mock")
    assert model.engine == "mock"
    assert model.signature.batch_dependence is None
    assert model.run({"x": X})["y"].tolist() == [2, 6, 10]
    with pytest.raises(kiln.KilnError, match="expects float32"):
        model.run({"x": X.astype(np.int32)})
    assert "only a plugin" in kiln.Model(UNKNOWN.SerializeToString()).signature.batch_dependence


def test_a_plugins_model_outlives_what_kiln_read_from_the_cache(install, tmp_path):
    text = "(int64[n] x) => (float[n] y) { y = Gather(table, x) }"
    path = save(parse(18, text, table=np.arange(5 << 20, dtype=np.float32)), tmp_path / "m.onnx")
    context = kiln.Context(1, weight_cache=tmp_path / "cache")
    for _ in "stored", "hit":
        model = kiln.Model(path, context, engine="mock")
        assert model.format == "onnx"
        assert model.run({"x": X})["y"].tolist() == [2, 6, 10]
    assert kiln.Model(path, context).weight_cache == "hit"


def test_info_and_check(install, cli):
    listed = cli("info").stdout
    assert "`kiln check --engine mock`" in listed
    assert "`make plugin-libtorch`" in listed
    assert cli("check", "--engine=kiln").stdout.count("sees a 7") == 3
    assert "expects [?]" in cli("check", "--engine=mock", status=1).stderr
