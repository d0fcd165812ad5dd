"""The engines `onnxruntime` and `openvino`, and ResNet-50 on each engine that reads ONNX."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import openvino
import openvino.opset15 as ops
import pytest

import kiln
import onnx_text
import zoo
from serving import Server, json_request, write_files
from zoo import from_tensorflow
from zoo.agreement import check_outputs

ENGINES = ["onnxruntime", "openvino"]
DIGITS = Path(__file__).resolve().parents[2] / "examples/digits"
each_engine = pytest.mark.parametrize("engine", ENGINES)
rng = np.random.default_rng(0)
WEIGHTS = rng.standard_normal((256, 256), np.float32) / 16
X = rng.standard_normal((64, 256), np.float32)
Y = (X.astype(np.float64) @ WEIGHTS * X[0]).astype(np.float32)


@pytest.fixture(autouse=True)
def plugins(monkeypatch, build_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugins")
    for engine in *ENGINES, "onednn":
        (folder / f"{engine}.so").symlink_to(build_dir / "plugins" / f"{engine}.so")
    monkeypatch.setenv("KILN_PLUGIN_PATH", str(folder))


def parse(text, **weights):
    model = onnx_text.parse(20, text, **weights)
    model.opset_import.add(domain="com.microsoft", version=1)
    return model


def load(engine, text, **weights):
    return kiln.Model(parse(text, **weights).SerializeToString(), engine=engine)


def products(depth=1):
    """Its factor `b` is one that a library reads where it lies, rather than packs."""
    layers = " ".join(f"x{i + 1} = MatMul(x{i}, w)" for i in range(depth))
    text = f"(float[n, 256] x0) => (float[n, 256] y) {{ {layers} y = Mul(x{depth}, b) }}"
    return parse(text, w=WEIGHTS, b=X[0])


def check_product(model, first_row=0):
    check_outputs(model.run({"x0": X[first_row:]}), {"y": Y[first_row:]}, 2e-6)  # bfloat16: 2e-3


@pytest.fixture(scope="module")
def resnet50():
    inputs = zoo.samples("resnet50")[0]
    session = onnxruntime.InferenceSession(zoo.model_file("resnet50"))
    names = [output.name for output in session.get_outputs()]
    return inputs, dict(zip(names, session.run(names, inputs), strict=True))


@pytest.mark.parametrize("engine", [*ENGINES, "onednn"])
def test_resnet50_through_each_interface(cli, kiln_program, tmp_path, resnet50, engine):
    path, (inputs, expected) = zoo.model_file("resnet50"), resnet50
    model = kiln.Model(path, engine=engine)
    assert model.engine == engine
    check_outputs(model.run(inputs), expected)

    np.save(tmp_path / "x.npy", inputs["pixel_values"])
    cli("run", path, f"--engine={engine}", "--input=x.npy", "--output-dir=.", cwd=tmp_path)
    check_outputs({name: np.load(tmp_path / f"{name}.npy") for name in expected}, expected)

    with Server(kiln_program, path, f"--engine={engine}") as server:
        assert f"{engine} runs " in server.log
        result = server.infer(path.stem, inputs)
    check_outputs({name: result.as_numpy(name) for name in expected}, expected)

    report = cli("explain", path, f"--engine={engine}", "--json", "--seconds=0.01").stdout
    layers = json.loads(report)["layers"]
    providers = {layer["provider"] for layer in layers}
    assert providers == ({engine, "kiln"} if engine == "onednn" else {engine})
    if engine == "openvino":
        assert [each["precision"] for each in layers if each["op"] == "Convolution"] == ["f32"] * 53


@each_engine
def test_the_example_passes(cli, engine):
    assert f"The engine '{engine}' works" in cli("check", f"--engine={engine}").stdout


def test_fastest_races_both(kiln_program):
    with Server(kiln_program, DIGITS / "digits.onnx", "--engine=fastest") as server:
        for engine in "kiln", *ENGINES:
            assert f"'{engine}' takes" in server.log


def test_an_operator_that_kiln_lacks_is_served(kiln_program, tmp_path):
    model = parse("(float[2, 2] x) => (float[2, 2] y) { y = com.microsoft.Inverse(x) }")
    root = write_files(tmp_path, {"m/1/model.onnx": model})
    with Server(kiln_program, "--model-repository", root) as server:
        assert "the engine 'onnxruntime' runs this model" in server.log
        assert "Inverse" in server.log
        reply = server.post("m", json_request(x=np.float32([[2, 0], [0, 4]])))
        assert reply.outputs()["y"]["data"] == [0.5, 0, 0, 0.25]


def test_a_model_that_kiln_cannot_read_keeps_its_names():
    text = """(float[n, 2, 2] x, float[1] by) => (float[n, 2, 2] y, float[n, 2, 2] z)
        { z = Neg(x)  w = com.microsoft.Inverse(x)  y = Mul(w, by) }"""
    signature = load("", text).signature
    assert [(info.name, info.shape) for info in signature.inputs + signature.outputs] == [
        ("x", ("n", 2, 2)),
        ("by", (1,)),
        ("y", ("n", 2, 2)),
        ("z", ("n", 2, 2)),
    ]


def test_an_ir_that_kiln_cannot_read_goes_to_openvino_and_keeps_no_state(tmp_path):
    x = ops.parameter([2, 2], np.float32, name="x")
    x.output(0).get_tensor().set_names({"12", "matrix"})
    total = ops.add(ops.read_value(ops.constant(np.eye(2, dtype=np.float32)), "total"), x)
    y = ops.inverse(total)
    y.output(0).get_tensor().set_names({"7", "y"})
    graph = openvino.Model([ops.result(y)], [ops.assign(total, "total")], [x])
    openvino.save_model(graph, tmp_path / "m.xml")
    model = kiln.Model(tmp_path / "m.xml")
    assert model.engine == "openvino"
    ends = model.signature.inputs + model.signature.outputs
    assert [(each.name, each.aliases) for each in ends] == [("matrix", ("12",)), ("y", ("7",))]
    for _ in range(2):
        result = model.run({"matrix": np.float32([[1, 0], [0, 3]])})
        assert result["y"].tolist() == [[0.5, 0], [0, 0.25]]


def test_openvino_feeds_and_reads_a_graph_at_any_node():
    path, image = DIGITS / "digits.pb", {"image": np.abs(X[:2, :64]).reshape(2, 1, 8, 8)}
    inner = "Conv2D"
    first = kiln.Model(path, engine="openvino", outputs=[inner]).run(image)
    check_outputs(first, kiln.Model(path, outputs=[inner]).run(image))
    rest = kiln.Model(path, engine="openvino", inputs=[kiln.TensorInfo(inner)])
    check_outputs(rest.run(first), kiln.Model(path).run(image))


@pytest.mark.parametrize("form", from_tensorflow.FILES)
def test_openvino_reads_tensorflow_under_kilns_names(form):
    path = from_tensorflow.model_file("squeezenet", form)
    model = kiln.Model(path, engine="openvino")
    own = kiln.Model(path).signature
    assert [each.name for each in model.signature.inputs] == [each.name for each in own.inputs]
    for inputs, expected in from_tensorflow.samples("squeezenet"):
        check_outputs(model.run(inputs), expected)


@each_engine
def test_threads_keep_to_the_budget_and_rest_when_idle(tmp_path, engine):
    """In a process of its own, where no other library has threads. Neighbours can only lower these
    shares of CPU time."""
    onnx.save(products(depth=40), tmp_path / "m.onnx")
    command = [sys.executable, __file__, tmp_path / "m.onnx", engine]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"}
    busy, idle = map(float, subprocess.check_output(command, env=environment).split())
    assert busy < 1.25
    assert idle < 0.1


def cores_used(work):
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return (time.process_time() - cpu) / (time.perf_counter() - wall)


def print_cores_used(path, engine):
    model = kiln.Model(path, kiln.Context(1), engine=engine)
    with ThreadPoolExecutor(3) as callers:
        print(cores_used(lambda: list(callers.map(model.run, [{"x0": X}] * 60))))
    model = kiln.Model(path, kiln.Context(2), engine=engine)
    model.run({"x0": X})
    print(cores_used(lambda: time.sleep(0.1)))


@each_engine
@pytest.mark.parametrize("threads", [1, 2])
def test_runs_at_once_keep_apart_and_in_float32(engine, threads):
    source = products().SerializeToString()
    model = kiln.Model(source, kiln.Context(2), engine=engine, max_threads=threads)
    with ThreadPoolExecutor(4) as callers:
        list(callers.map(lambda row: check_product(model, row), range(64)))


@pytest.mark.parametrize(
    ("engine", "form"),
    [*((engine, form) for engine in ENGINES for form in ("whole", "parts")), ("openvino", "ir")],
)
def test_overwriting_the_files_changes_nothing(tmp_path, engine, form):
    path = tmp_path / "m.onnx"
    onnx.save(products(), path, save_as_external_data=form == "parts", size_threshold=0)
    if form == "ir":
        converted, path = openvino.Core().read_model(path), tmp_path / "m.xml"
        openvino.save_model(converted, path, compress_to_fp16=False)
    model = kiln.Model(path, engine=engine)
    for file in tmp_path.iterdir():
        file.write_bytes(bytes(file.stat().st_size))
    check_product(model)


@each_engine
def test_weights_come_only_from_the_models_folder(tmp_path, monkeypatch, engine):
    monkeypatch.chdir(tmp_path)
    onnx.save(products(), "m.onnx", save_as_external_data=True, location="weights")
    with pytest.raises(kiln.KilnError, match="'weights', so it must be loaded by its path"):
        kiln.Model(Path("m.onnx").read_bytes(), engine=engine)
    model = onnx.load("m.onnx", load_external_data=False)
    for tensor in model.graph.initializer:
        for entry in tensor.external_data:
            entry.value = entry.value.replace("weights", "../weights")
    with pytest.raises(kiln.KilnError, match="weights"):
        kiln.Model(write_files(tmp_path, {"inner/m.onnx": model}) / "inner/m.onnx", engine=engine)


@each_engine
def test_outputs_outlive_their_inputs_and_later_runs(engine):
    model = load(engine, "(float[n] x) => (float[n] x, float[n] y) { y = Neg(x) }")
    given = [np.arange(size, dtype=np.float32) for size in (5, 5, 0, 900)]
    results = [model.run({"x": x}) for x in given]
    for x, result in zip(given, results, strict=True):
        expected = {"x": x.copy(), "y": -x}
        x[:] = 7
        check_outputs(result, expected)
    assert list(model.run({"x": given[0]}, ["y"])) == ["y"]


@each_engine
def test_strings(engine):
    text = """(string[n] x) => (string[n] same, string[?] twice, string[?] again)
        { same = Identity(x)  twice = Concat<axis = 0>(x, x)  again = Identity(twice) }"""
    model = load(engine, text)
    for words in [b"", b"a\0b", "größer".encode() * 9], [], [b"long enough for the heap"] * 5:
        x = np.array(words, object)
        expected = {"same": x, "twice": np.tile(x, 2), "again": np.tile(x, 2)}
        check_outputs(model.run({"x": x}), expected)


@each_engine
@pytest.mark.parametrize("threads", [1, 2])
def test_a_failed_run_is_reported_and_the_next_works(engine, threads):
    """The layer before the one that fails must not keep the failed run's shape."""
    text = """(float[a, 4] x, float[b, 4] z) => (float[?, 4] y)
        { s = Softmax(x)  y = Add(s, z) }"""
    model = kiln.Model(parse(text).SerializeToString(), kiln.Context(threads), engine=engine)

    def run(x_rows, z_rows):
        return model.run({"x": np.zeros((x_rows, 4), np.float32), "z": X[:z_rows, :4].copy()})

    results = [run(1, 3)]
    for z_rows in 3, 1:
        with pytest.raises(kiln.KilnError, match=f"{engine}: "):
            run(2, 3)
        results.append(run(1, z_rows))
    for result, rows in zip(results, (3, 3, 1), strict=True):
        check_outputs(result, {"y": X[:rows, :4] + 0.25})


def test_openvino_refuses_what_it_would_narrow():
    with pytest.raises(kiln.KilnError, match="cannot compute 'x' in its type, f64"):
        load("openvino", "(double[n] x) => (double[n] y) { y = Neg(x) }")
    model = load("openvino", "(int64[n] x) => (int64[n] y) { y = Add(x, x) }")
    assert model.run({"x": np.int64([-3])})["y"].tolist() == [-6]
    with pytest.raises(kiln.KilnError, match=f"'x' holds {2**40}"):
        model.run({"x": np.int64([2**40])})


def test_onnxruntime_takes_optional_inputs():
    model = parse("(float[256] x, float[256] b) => (float[256] y) { y = Add(x, b) }", b=X[0])
    loaded = kiln.Model(model.SerializeToString(), engine="onnxruntime", optional_inputs=["b"])
    check_outputs(loaded.run({"x": X[1]}), {"y": X[1] + X[0]})
    check_outputs(loaded.run({"x": X[1], "b": X[2]}), {"y": X[1] + X[2]})


if __name__ == "__main__":
    print_cores_used(*sys.argv[1:])
