"""The engines `tensorflow`, `libtorch` and `zendnn`, against the frameworks themselves.

ZenDNN's packages need other versions of the frameworks than this process has imported, so it runs
only in other processes.
"""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import torch
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from torch import Tensor, nn
from torch.jit._serialization import load as load_script

import kiln
import zoo
from pytorch_cases import CASES, One, Pair, numpy, run, save
from serving import Server, serve_repository
from tensorflow_cases import floats, load, traced
from zoo import from_tensorflow
from zoo.agreement import check_outputs

LONG = pytest.mark.long
X = np.linspace(-1, 2, 12, dtype=np.float32).reshape(3, 4)
ENGINES = [
    ("tensorflow", "frozen"),
    ("tensorflow", "savedmodel"),
    ("libtorch", "traced"),
    *(pytest.param("zendnn", form, marks=LONG) for form in ("frozen", "savedmodel", "traced")),
]
CONFIG = """
input { name: "x" data_type: TYPE_FP32 dims: [-1, -1] }
output { name: "y" data_type: TYPE_FP32 dims: [-1, -1] }
"""


@pytest.fixture(autouse=True)
def plugins(monkeypatch, build_dir):
    monkeypatch.setenv("KILN_PLUGIN_PATH", str(build_dir / "plugins"))


@pytest.fixture
def scripted(tmp_path):
    def write(module, form="scripted", *example):
        save(module.eval(), example, form, tmp_path / "model.pt")
        return tmp_path / "model.pt"

    return write


def hints(**arrays):
    return [kiln.TensorInfo(name, x.dtype.name, (None,) * x.ndim) for name, x in arrays.items()]


def dense_network(form, folder, width, depth, seed=0):
    """Returns its path, and a function that has its framework compute its outputs."""
    torch.manual_seed(seed)
    linear = nn.Linear(width, width)
    if form == "traced":
        module = nn.Sequential(*[linear, nn.ReLU()] * depth, linear).eval()
        save(One(module), (torch.zeros(2, width),), form, folder / "model.pt")
        return folder / "model.pt", lambda x: {"output__0": run(module, [torch.tensor(x)])[0]}
    weight, bias = (tf.constant(each.detach().numpy()) for each in linear.parameters())

    @tf.function(input_signature=[tf.TensorSpec([None, width], name="x")], autograph=False)
    def layers(x):
        for _ in range(depth):
            x = tf.nn.relu(tf.nn.bias_add(x @ weight, bias))
        return {"Identity": x}

    if form == "frozen":
        path = folder / "model.graphdef"
        frozen = convert_variables_to_constants_v2(layers.get_concrete_function())
        path.write_bytes(frozen.graph.as_graph_def().SerializeToString())
    else:
        path = folder / "model"
        tf.saved_model.save(tf.Module(), str(path), signatures=layers)
    return path, lambda x: {"Identity": layers(x)["Identity"].numpy()}


# ---- Every engine ----


def only_model(server):
    return server.client.get_model_repository_index()[0]["name"]


def check_interfaces(cli, program, folder, engine, path, inputs, want):
    ((name, array),) = inputs.items()
    np.save(folder / "input.npy", array)
    given = f"{name}={folder / 'input.npy'}"
    cli("run", path, "--engine", engine, "--input", given, "--output-dir", folder)
    check_outputs({output: np.load(folder / f"{output}.npy") for output in want}, want)

    with Server(program, path, "--engine", engine) as server:
        result = server.infer(only_model(server), inputs)
    check_outputs({output: result.as_numpy(output) for output in want}, want)
    assert f"{engine} runs it whole" in server.log

    if engine != "zendnn":
        got, layers = load(path, engine=engine).profile(inputs)
        check_outputs(got, want)
        assert [layer.provider for layer in layers] == [engine]


@pytest.mark.parametrize(("engine", "form"), ENGINES)
def test_each_interface_gives_the_frameworks_answer(cli, kiln_program, tmp_path, engine, form):
    path, framework = dense_network(form, tmp_path, 24, 2)
    x = floats(5, 24)
    check_interfaces(cli, kiln_program, tmp_path, engine, path, {"x": x}, framework(x))


@LONG
@pytest.mark.parametrize(("engine", "form"), ENGINES)
def test_resnet50(cli, kiln_program, tmp_path, engine, form):
    if form == "traced":
        path = zoo.model_file("resnet50", form)
        pixels = zoo.samples("resnet50")[0]["pixel_values"]
        inputs = {"input__0": pixels}
        want = {"output__0": run(load_script(path), [torch.tensor(pixels)])[0]}
    else:
        path = from_tensorflow.model_file("resnet50", form)
        inputs, want = from_tensorflow.samples("resnet50")[0]
    check_interfaces(cli, kiln_program, tmp_path, engine, path, inputs, want)


@pytest.mark.parametrize("engine", ["tensorflow", "libtorch", pytest.param("zendnn", marks=LONG)])
def test_the_example_passes_from_memory(cli, engine):
    assert f"The engine '{engine}' works" in cli("check", "--engine", engine).stdout


def ticks_by_thread(process):
    stats = Path(f"/proc/{process.pid}/task").glob("*/stat")
    return {stat: int(stat.read_text().rpartition(")")[2].split()[11]) for stat in stats}


@pytest.mark.parametrize(("engine", "form"), [ENGINES[0], *ENGINES[2:]])
def test_one_thread_does_the_work_if_one_is_allowed(kiln_program, tmp_path, engine, form):
    path, _ = dense_network(form, tmp_path, 512, 60)
    with Server(kiln_program, path, "--engine", engine, "--threads=1") as server:
        server.infer(only_model(server), {"x": floats(1, 512)})
        before = ticks_by_thread(server.process)
        server.infer(only_model(server), {"x": floats(1024, 512)})
        after = ticks_by_thread(server.process)
    spent = [ticks - before.get(thread, 0) for thread, ticks in after.items()]
    assert max(spent) > 0.75 * sum(spent), spent


@pytest.mark.parametrize("engine", ["tensorflow", "libtorch"])
def test_runs_at_once_keep_apart(tmp_path, engine):
    path, framework = dense_network("traced" if engine == "libtorch" else "frozen", tmp_path, 32, 3)
    model = load(path, engine=engine, max_threads=1)
    batches = [floats(1 + i % 5, 32) for i in range(40)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: model.run({"x": x}), batches))
    for x, got in zip(batches, results, strict=True):
        check_outputs(got, framework(x))


# ---- libtorch ----


class Halving(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        if bool(x.isnan().any()):
            raise ValueError("x holds a NaN")
        while bool(torch.linalg.matrix_norm(x, 2) > 1):
            x = x / 2
        return x


def test_control_flow_is_served_by_libtorch_and_failures_stay_apart(
    kiln_program, scripted, tmp_path
):
    script = scripted(Halving()).read_bytes()
    files = {"halving/1/model.pt": script, "cut/1/model.pt": script.replace(b"PK\3\4", b"PK\3\5")}
    files["halving/config.pbtxt"] = CONFIG
    files["mistyped/1/model.pt"] = script
    files["mistyped/config.pbtxt"] = CONFIG.replace(
        '"y" data_type: TYPE_FP32', '"y" data_type: TYPE_FP64'
    )
    files["cut/config.pbtxt"] = (
        CONFIG + 'parameters { key: "kiln.engine" value { string_value: "libtorch" } }'
    )
    with serve_repository(kiln_program, tmp_path / "models", files) as server:
        with pytest.raises(Exception, match=r"libtorch: .*x holds a NaN"):
            server.infer("halving", {"x": X * np.nan})
        with pytest.raises(Exception, match="gave float32, but its config says float64"):
            server.infer("mistyped", {"x": X})
        for x in (X, X * 100, X / 100):
            want = run(Halving(), [torch.tensor(x)])[0]
            np.testing.assert_array_equal(server.infer("halving", {"x": x}).as_numpy("y"), want)
        assert not server.client.is_model_ready("cut")
    assert "the engine 'libtorch' runs this model, as Kiln's own" in server.log
    assert "linalg_matrix_norm" in server.log


@LONG
@pytest.mark.parametrize("name", [name for name in CASES if "scripted" in CASES[name].forms])
def test_small_programs(name, tmp_path):
    runs = CASES[name].save("scripted", tmp_path / "model.pt")
    named = [({f"input__{i}": x for i, x in enumerate(inputs)}, want) for inputs, want in runs]
    outputs = [f"output__{i}" for i in range(len(runs[0][1]))]
    given = hints(**named[0][0])
    model = load(tmp_path / "model.pt", engine="libtorch", inputs=given, outputs=outputs)
    for inputs, want in named:
        check_outputs(model.run(inputs), dict(zip(outputs, want, strict=True)))


class Nested(nn.Module):
    def __init__(self, last):
        super().__init__()
        self.last = last

    def forward(self, pair: tuple[Tensor, Tensor], shift: int, scale: Tensor | None = None):
        total = self.last(pair[0] + pair[1] + shift)
        return Pair(total, total.t()), {"rows": total.size(0)}, [total if scale is None else scale]


def names(ports):
    return [(port.name, *port.aliases) for port in ports]


@pytest.mark.parametrize("given", [["a__1", "b__0", "c__2"], ["p", "q", "r", "s"], ["pair.0"]])
def test_names_are_those_that_kilns_importer_gives(scripted, given):
    arrays = [X, X + 1, np.array(3), X * 2]
    inputs = hints(**dict(zip(given, arrays, strict=False)))
    if len(given) == 1:
        inputs += hints(**{"pair.1": X})
    options = {"inputs": inputs, "outputs": ["last__3"]}
    own = load(scripted(Nested(nn.Identity())), engine="kiln", **options)
    model = load(scripted(Nested(Halving())), **options)
    assert model.engine == "libtorch"
    assert names(model.signature.inputs) == names(own.signature.inputs)
    assert names(model.signature.outputs) == names(own.signature.outputs)

    arrays = arrays[: len(model.signature.inputs)]
    got = model.run({f"input__{i}": x for i, x in enumerate(arrays)})
    a, b, shift, *scale = map(torch.tensor, arrays)
    want = numpy(Nested(Halving())((a, b), int(shift), *scale))
    check_outputs(got, dict(zip(got, want, strict=True)))


def test_a_trace_needs_no_hints(scripted):
    def ranks(x):
        return {"rank": torch.linalg.matrix_rank(x), "twice": x * 2}

    x = X.astype(np.float64)
    model = load(scripted(One(ranks), "traced", torch.zeros(2, 2, dtype=torch.float64)))
    assert model.engine == "libtorch"
    ports = model.signature.inputs + model.signature.outputs
    assert [(port.name, port.type, port.shape) for port in ports] == [
        ("x", "float64", (None, None)),
        ("rank", "int64", ()),
        ("twice", "float64", (None, None)),
    ]
    check_outputs(model.run({"x": x}), {"rank": np.array(np.linalg.matrix_rank(x)), "twice": x * 2})


class Words(nn.Module):
    def forward(self, words: list[str], x: Tensor):
        rows: dict[str, Tensor] = {}
        for i, word in enumerate(words):
            rows[word.lower()] = x[i]
        return rows


class Shouting(nn.Module):
    def forward(self, words: list[str]):
        return [word.upper() for word in words]


def test_text_and_results_that_only_a_run_can_tell(scripted):
    words = np.array([b"One", b"t\0o"], object)
    shouted = load(scripted(Shouting()), inputs=[kiln.TensorInfo("words")]).run({"words": words})
    assert shouted["output__0"].tolist() == [b"ONE", b"T\0O"]

    path = scripted(Words())
    with pytest.raises(kiln.KilnError, match="name the outputs that you want"):
        load(path, engine="libtorch")
    model = load(path, engine="libtorch", outputs=["second__1", "one"])
    check_outputs(model.run({"words": words, "x": X}), {"second__1": X[1], "one": X[0]})
    with pytest.raises(kiln.KilnError, match="returned nothing for the output second__1"):
        model.run({"words": words[:1], "x": X})


class Writing(nn.Module):
    def forward(self, xs: list[Tensor]):
        return xs[0].add_(1)


class Remembering(nn.Module):
    def __init__(self):
        super().__init__()
        self.last = torch.zeros(3, 4)

    def forward(self, x: Tensor):
        before, self.last = self.last, x
        return before


def test_a_script_neither_changes_nor_keeps_the_callers_memory(scripted):
    def answer(model, x):
        return next(iter(model.run({"input__0": x}).values()))

    x = X.copy()
    models = [
        load(scripted(module), engine="libtorch", inputs=hints(input__0=x))
        for module in (Writing(), nn.Flatten(), Remembering())
    ]
    answers = [answer(model, x) for model in models]
    np.testing.assert_array_equal(x, X)
    x[:] = 0
    np.testing.assert_array_equal([*answers[:2], answer(models[2], x)], [X + 1, X, X])


# ---- TensorFlow ----


class Service(tf.Module):
    def __init__(self):
        self.last = tf.Variable(tf.zeros([3, 4]))

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    def serve(self, text):
        return {"encoded": tf.io.encode_base64(text), "same": text}

    @tf.function(input_signature=[tf.TensorSpec([3, 4])], autograph=False)
    def swap(self, x):
        before = self.last.read_value()
        self.last.assign(x)
        return {"before": before}


def aligned(array):
    """A copy that TensorFlow can read in place."""
    room = np.zeros(array.nbytes + 64, np.uint8)
    start = -room.ctypes.data % 64
    copy = room[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[:] = array
    return copy


def test_a_saved_model_has_its_signatures_strings_and_state(tmp_path):
    service = Service()
    signatures = {"a_swap": service.swap, "serve": service.serve}
    tf.saved_model.save(service, str(tmp_path), signatures=signatures)
    model = load(tmp_path, engine="tensorflow")
    assert list(model.signatures) == ["serve", "a_swap"]
    text = np.array([b"", b"a\0b", b"long enough to leave the string's header" * 3], object)
    want = {name: tensor.numpy() for name, tensor in service.serve(text).items()}
    check_outputs(model.run({"text": text}), want)
    check_outputs(model.run({"text": text}, ["same"]), {"same": text})

    x = aligned(X)
    model.run({"x": x}, signature="a_swap")
    x[:] = 0
    check_outputs(model.run({"x": x}, signature="a_swap"), {"before": X})
    with pytest.raises(kiln.KilnError, match="tags"):
        load(tmp_path, engine="tensorflow", tags="train")


def test_a_saved_model_loads_from_memory(tmp_path):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        x = tf.compat.v1.placeholder(tf.float32, [3, 4])
        tf.compat.v1.saved_model.simple_save(session, str(tmp_path / "m"), {"x": x}, {"y": -x})
    model = load((tmp_path / "m" / "saved_model.pb").read_bytes(), engine="tensorflow")
    check_outputs(model.run({"x": X}), {"y": -X})


def test_a_graph_that_kiln_cannot_run_goes_to_tensorflow():
    function = traced(lambda x, y: (tf.linalg.cholesky(x), y), [X[:, :3], X], free=0)
    model = load(function.graph.as_graph_def())
    assert model.engine == "tensorflow"
    assert names(model.signature.inputs) == [("x0", "x0:0"), ("x1", "x1:0")]
    x = X @ X.T + np.eye(3, dtype=np.float32)
    want = [tensor.numpy() for tensor in function(tf.constant(x), tf.constant(X))]
    check_outputs(model.run({"x0": x, "x1": X}), {"Identity": want[0], "Identity_1": want[1]})


def test_a_graphs_failure_is_reported_and_its_output_outlives_its_input():
    function = traced(lambda x, i: (tf.gather(x, i), x), [X, np.array(0)], free=0)
    model = load(function.graph.as_graph_def(), engine="tensorflow")
    with pytest.raises(kiln.KilnError, match=r"tensorflow: .*7 is not in \[0, 3\)"):
        model.run({"x0": X, "x1": np.array(7)})
    x = aligned(X)
    got = model.run({"x0": x, "x1": np.array(1)})
    x[:] = 0
    check_outputs(got, {"Identity": X[1], "Identity_1": X})


# ---- ZenDNN ----


@LONG
@pytest.mark.parametrize("form", ["frozen", "traced"])
def test_zendnns_own_log_shows_that_it_ran(cli, tmp_path, form):
    path, _ = dense_network(form, tmp_path, 24, 2)
    np.save(tmp_path / "x.npy", floats(5, 24))
    logging = os.environ | {"ZENDNNL_API_LOG_LEVEL": "4"}
    said = cli("run", path, "--engine=zendnn", "--input", tmp_path / "x.npy", env=logging)
    assert re.search("MatMul operator execute|LOWOHA matmul_direct", said.stdout + said.stderr)


@LONG
@pytest.mark.parametrize("cache", [None, "1"])
@pytest.mark.parametrize("form", ["frozen", "traced"])
def test_zendnn_forgets_a_replaced_model(kiln_program, monkeypatch, tmp_path, form, cache):
    monkeypatch.delenv("ZENDNNL_MATMUL_WEIGHT_CACHE", raising=False)
    if cache:
        monkeypatch.setenv("ZENDNNL_MATMUL_WEIGHT_CACHE", cache)
    folder = tmp_path / "dense" / "1"
    folder.mkdir(parents=True)
    dense_network(form, folder, 256, 1)
    flags = ["--model-repository", tmp_path, "--engine=zendnn", "--model-control-mode=explicit"]
    x = floats(8, 256)
    with Server(kiln_program, *flags) as server:
        for seed in range(8):
            want = dense_network(form, folder, 256, 1, seed)[1](x)
            server.client.load_model("dense")
            result = server.infer("dense", {"x": x})
            check_outputs({name: result.as_numpy(name) for name in want}, want)
            server.client.unload_model("dense")


@LONG
@pytest.mark.parametrize(("form", "framework"), [("frozen", "TensorFlow"), ("traced", "PyTorch")])
def test_zendnn_refuses_another_version_of_its_framework(tmp_path, form, framework):
    path, _ = dense_network(form, tmp_path, 4, 1)
    with pytest.raises(kiln.KilnError, match=f"zendnn: it needs {framework} .* can hold only one"):
        load(path, engine="zendnn")
