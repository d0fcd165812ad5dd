"""PyTorch's own formats against PyTorch: operators, programs and real architectures."""

import json
import pickle
import pickletools
import zipfile

import numpy as np
import pytest
import torch
import torchvision
from safetensors.torch import save_file
from torch import Tensor, nn
from torch._export.serde.serialize import serialize

import kiln
import oracle
import zoo
from pytorch_cases import CASES, One, Pair, Two, numpy, run, save
from zoo.agreement import check_outputs
from zoo.entries import _calibrate as calibrate
from zoo.entries import _randomize as randomize

LONG = pytest.mark.long
X = torch.linspace(-1, 1, 24).reshape(2, 3, 4)


def load(path, **options):
    return kiln.Model(path, oracle.context(), **options)


def check(model, inputs, expected):
    outputs = model.run({f"input__{i}": array for i, array in enumerate(inputs)})
    names = [output.name for output in model.signature.outputs]
    check_outputs(outputs, dict(zip(names, expected, strict=True)))


def hints(arrays):
    return [
        kiln.TensorInfo(f"input__{i}", array.dtype.name, (None, *array.shape[1:]))
        for i, array in enumerate(arrays)
    ]


@pytest.fixture
def saved(tmp_path):
    def write(module, form, *example):
        path = tmp_path / ("model.pt2" if form in ("exported", "core") else "model.pt")
        save(module.eval(), example, form, path)
        return path

    return write


def rewrite(path, change):
    """`change` maps the archive's entries, without their folder, to those of a new one."""
    with zipfile.ZipFile(path) as old:
        entries = {name.split("/", 1)[1]: old.read(name) for name in old.namelist()}
    with zipfile.ZipFile(path, "w") as new:
        for name, data in change(entries).items():
            new.writestr(name, data)
    return path


@pytest.mark.parametrize(
    ("name", "form"),
    [
        pytest.param(name, form, marks=[] if form in ("traced", "scripted", "exported") else LONG)
        for name, case in CASES.items()
        for form in case.forms
    ],
)
def test_small_programs(name, form, tmp_path):
    path = tmp_path / "model.pt2"  # the contents tell the format
    runs = CASES[name].save(form, path)
    model = load(path, inputs=hints(runs[0][0]))
    for inputs, expected in runs:
        check(model, inputs, expected)


# ---- Inputs that PyTorch refuses ----


@pytest.mark.parametrize(
    ("usual", "taken", "refused", "message"),
    [
        (lambda rows: rows > 4, (6, 5), 4, "axis 0 of input 'x' is too short.* at least 5"),
        (lambda rows: rows < 9, (6, 1, 8), 9, "too long.* at most 8"),
        (lambda rows: rows % 2 == 0, (6, 2), 3, "exported only for inputs with .* % 2"),
        (lambda rows: (rows - 1) // 2 * 3 != 9, (6, 9), 8, "exported only for"),
    ],
)
def test_sizes_for_which_python_takes_another_path(saved, usual, taken, refused, message):
    module = One(lambda x: x * 2 if usual(x.size(0)) else x + 1)
    model = load(saved(module, "exported", torch.ones(6, 3)))
    assert model.signature.batch_dependence is None
    for rows in taken:
        x = np.full((rows, 3), 5, np.float32)
        check(model, [x], [x * 2])
    with pytest.raises(kiln.KilnError, match=message):
        model.run({"x": np.ones((refused, 3), np.float32)})


class Wary(nn.Module):
    def forward(self, x):
        if bool((x < 0).any()):
            raise ValueError("x is negative")
        assert x.size(0) < 4, "too many rows"
        return x * 2


def test_a_script_raises_its_exceptions(saved):
    x = np.ones((2, 3), np.float32)
    model = load(saved(Wary(), "scripted"), inputs=hints([x]))
    assert model.signature.batch_dependence is None
    for bad, message in [(-x, "x is negative"), (np.tile(x, (2, 1)), "too many rows")]:
        check(model, [x], [x * 2])
        with pytest.raises(kiln.KilnError, match=message):
            model.run({"input__0": bad})


def test_traced_numbers_do_not_widen_a_result(saved):
    module = One(lambda x: (x / 255.0, x * 0.5, x.float().mean() * 0.5, x.int().max() + 1))
    x = torch.arange(6, dtype=torch.uint8).reshape(2, 3)
    outputs = load(saved(module, "traced", x)).run({"x": x.numpy()})
    for got, want in zip(outputs.values(), module(x), strict=True):
        np.testing.assert_allclose(got, want.numpy(), rtol=1e-6, strict=True)


def test_erfc_keeps_the_digits_of_small_results(saved):
    x = torch.tensor([8.0])
    check(load(saved(One(torch.erfc), "traced", x)), [x.numpy()], [x.erfc().numpy()])


# ---- Real architectures ----


def kernels(layers):
    """A mask is gathered, not viewed, where the file gives it a batch size of its own."""
    return sorted(layer.kernel for layer in layers if layer.kernel not in ("view", "gather"))


@pytest.mark.parametrize(
    ("name", "origin"),
    [
        *(pytest.param(name, origin, marks=LONG)
          for name in ("resnet50", "distilbert") for origin in ("pt2", "traced", "frozen")),
        pytest.param("torchvision_resnet50", "scripted", marks=LONG),
    ],
)  # fmt: skip
def test_runs_the_layers_of_the_onnx_file(name, origin):
    onnx = zoo.model_file(name)
    given = [  # freezing drops the examples of a trace
        kiln.TensorInfo(name, array.dtype.name, (None,) * array.ndim)
        for name, array in zoo.samples(name)[0].items()
        if origin == "frozen"
    ]
    model, reference = load(zoo.model_file(name, origin), inputs=given), oracle.reference(onnx)
    for inputs in zoo.samples(name):
        check(model, inputs.values(), reference(inputs).values())
    inputs = zoo.samples(name)[0]
    _, ours = model.profile({f"input__{i}": array for i, array in enumerate(inputs.values())})
    _, theirs = oracle.load(onnx).profile(inputs)
    assert kernels(ours) == kernels(theirs)
    assert model.signature.batch_dependence is None


@LONG
@pytest.mark.parametrize("origin", ["traced", "pt2"])
@pytest.mark.parametrize(
    "name", ["roberta", "t5_encoder", "deberta_v2", "modernbert", "clip_text", "dinov2", "deit"]
)
def test_transformers_and_timm(name, origin):
    model, reference = load(zoo.model_file(name, origin)), oracle.reference(zoo.model_file(name))
    for inputs in zoo.samples(name)[:2]:
        check(model, inputs.values(), reference(inputs).values())


ARCHITECTURES = {
    "resnet18": {},
    "squeezenet1_1": {},
    "densenet121": {},
    "mobilenet_v3_small": {},
    "efficientnet_b0": {},
    "shufflenet_v2_x0_5": {},
    "regnet_y_400mf": {},
    "mnasnet0_5": {},
    "googlenet": {"aux_logits": False, "init_weights": False, "transform_input": True},
    "convnext_tiny": {},
    "vit_b_32": {"image_size": 64},
    "swin_t": {},
}


@pytest.mark.parametrize(
    ("name", "form"),
    [
        pytest.param(name, form, marks=[] if (name, form) == ("resnet18", "scripted") else LONG)
        for name in ARCHITECTURES
        for form in ("traced", "scripted", "frozen", "exported")
    ],
)
def test_torchvision(name, form, saved):
    torch.manual_seed(0)
    module = torchvision.models.get_model(name, **ARCHITECTURES[name]).eval()
    images = torch.randn(8, 3, 64, 64)
    randomize(module)
    calibrate(module, {"x": images.numpy()})
    path = saved(module, form, images[:2])
    # Scripted Swin changes a list in place, depending on the image's size.
    model = load(path, inputs=hints(numpy([images])) if name == "swin_t" else [])
    check(model, numpy([images[5:]]), run(module, [images[5:]]))


# ---- Inputs and outputs ----


class Named(nn.Module):
    def forward(self, left: Tensor, right: Tensor, shift: Tensor | None = None):
        total = left + right if shift is None else left + right + shift
        return total, {"pair": Pair(left - right, left * right)}


class Keyed(nn.Module):
    def forward(self, features: dict[str, Tensor]):
        return features["a"] - features["b"]


def described(*names):
    return [kiln.TensorInfo(name, "float32", (None, 3, 4)) for name in names]


def names_of(infos):
    return [(info.name, *info.aliases) for info in infos]


@pytest.mark.parametrize("form", ["scripted", "exported"])
def test_names_come_from_the_model(form, saved):
    path = saved(Named(), form, X, X + 1)
    signature = load(path, inputs=described("right", "left")).signature
    assert names_of(signature.inputs) == [("left", "input__0"), ("right", "input__1")]
    assert names_of(signature.outputs) == [
        ("output__0",),
        ("pair.first", "output__1"),
        ("pair.second", "output__2"),
    ]


@pytest.mark.parametrize(
    ("form", "given", "left", "right", "wanted"),
    [
        ("scripted", ["B__1", "A__0"], "A__0", "B__1", ["DIFFERENCE__1"]),
        ("exported", ["B__1", "A__0"], "A__0", "B__1", ["DIFFERENCE__1"]),
        ("scripted", ["p", "q"], "p", "q", ["sum", "difference"]),
    ],
)
def test_callers_name_tensors_by_position_or_order(form, given, left, right, wanted, saved):
    model = load(saved(Named(), form, X, X + 1), inputs=described(*given), outputs=wanted)
    outputs = model.run({left: X.numpy() * 3, right: X.numpy()})
    np.testing.assert_allclose(outputs[wanted[-1]], X * 2, rtol=1e-6)


def test_an_argument_with_a_default_is_an_input_if_it_is_named(saved):
    model = load(saved(Named(), "scripted"), inputs=described("left", "right", "shift"))
    check(model, numpy([X, X, X]), run(Named(), [X, X, X]))


@pytest.mark.parametrize("form", ["traced", "scripted"])
def test_a_dict_argument_takes_its_keys(form, saved):
    path = saved(Keyed(), form, {"a": X, "b": X + 1})
    model = load(path, inputs=described("b", "a") if form == "scripted" else [])
    outputs = model.run({"a": X.numpy() * 3, "b": X.numpy()})
    np.testing.assert_allclose(outputs["output__0"], X * 2, rtol=1e-6)


@pytest.mark.parametrize(
    ("layer", "type_", "shape"),
    [
        (nn.Conv2d(3, 2, 1), "float32", (None, 3, None, None)),
        (nn.Sequential(nn.BatchNorm1d(3), nn.Conv1d(3, 2, 1)), "float32", (None, 3, None)),
        (nn.Sequential(nn.Tanh(), nn.Linear(5, 2)), "float32", (None, 5)),
        (nn.Sequential(nn.Flatten(), nn.Linear(5, 2)), "float32", (None, None, None, None)),
        (nn.Embedding(4, 2), "int64", (None, None)),
    ],
)
def test_the_first_use_describes_an_input(layer, type_, shape, saved):
    (info,) = load(saved(layer, "scripted")).signature.inputs
    assert (info.type, info.shape) == (type_, shape)


def test_a_trace_keeps_only_the_sizes_that_it_needs(saved):
    (free,) = load(saved(nn.Tanh(), "traced", X)).signature.inputs
    (fixed,) = load(saved(One(lambda x: x.unbind(1)), "traced", X)).signature.inputs
    assert (free.shape, fixed.shape) == ((None, None, None), (None, 3, 4))


# ---- Files from other devices and versions ----


def on_cuda(data):
    starts = [at for _, value, at in pickletools.genops(data) if value == "cpu"]
    for at in reversed(starts):
        data = data[:at] + b"X\6\0\0\0cuda:0" + data[at + len(b"X\3\0\0\0cpu") :]
    return data


def fused_by_cudnn(x, weight):
    bias, one, none = weight[:, 0, 0, 0], [1, 1], [0, 0]
    y = torch.cudnn_convolution_relu(x, weight, bias, one, none, one, 1)
    return torch.cudnn_convolution_add_relu(y, weight, x, 2, bias, one, none, one, 1)


def test_files_saved_on_cuda(saved):
    def move(entries):
        moved = {
            name: on_cuda(data) if name.endswith(".pkl") else data.replace(b'"cpu"', b'"cuda:0"')
            for name, data in entries.items()
        }
        assert b"cuda:0" in moved["data.pkl"]
        assert any(b'torch.device("cuda:0")' in data for data in moved.values())
        return {f"archive/{name}": data for name, data in moved.items()}

    module = nn.Sequential(nn.Conv1d(3, 2, 1), One(lambda x: x.to("cpu") + torch.ones(4)))
    check(load(rewrite(saved(module, "traced", X), move)), numpy([X]), run(module, [X]))

    x, weight = X[..., None], torch.randn(3, 3, 1, 1)
    y = torch.conv2d(x, weight, weight[:, 0, 0, 0]).relu()
    expected = (torch.conv2d(y, weight, weight[:, 0, 0, 0]) + 2 * x).relu()
    given = [
        kiln.TensorInfo("x", "float32", x.shape),
        kiln.TensorInfo("y", "float32", weight.shape),
    ]
    model = load(saved(Two(fused_by_cudnn), "scripted"), inputs=given)
    check(model, numpy([x, weight]), numpy([expected]))


@pytest.mark.parametrize(
    "names",
    [
        ("serialized_exported_program.json", "serialized_state_dict.pt", "serialized_constants.pt"),
        ("m/models/model.json", "m/data/weights/model.pt", "m/data/constants/model.pt"),
    ],
    ids=["2.3", "2.8"],
)
def test_earlier_archives(names, tmp_path):
    """Their weights are pickled, and their arguments go by name alone."""
    module, x = CASES["storages"].make(), torch.randn(2, 4)
    artifact = serialize(torch.export.export(module, (x,)))
    program = json.loads(
        artifact.exported_program,
        object_hook=lambda fields: {key: fields[key] for key in fields if key != "kind"},
    )
    contents = (json.dumps(program), artifact.state_dict, artifact.constants)
    with zipfile.ZipFile(tmp_path / "old.pt2", "w") as archive:
        for name, data in zip(names, contents, strict=True):
            archive.writestr(name, data)
    check(load(tmp_path / "old.pt2"), numpy([x]), run(module, [x]))


def test_a_model_in_memory(saved):
    module = nn.Linear(4, 2)
    check(load(saved(module, "traced", X).read_bytes()), numpy([X]), run(module, [X]))


# ---- Refusals ----


def doubtful_write(x):
    y = (x + 1).transpose(1, 2)
    y.reshape(-1).zero_()
    return y


def collecting_loop(x):
    steps = []
    while bool(x.sum() < 9):
        x = x + 1
        steps.append(x)
    return torch.stack(steps)


def unknown_operators(x):
    return torch.linalg.inv(torch.special.bessel_j0(x).relu()).lgamma()


def rejects(x):
    assert x.dim() == 7, "seven axes, please"
    return x


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        return x * self.calls


class Accumulator(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(4))

    def forward(self, x):
        return self.total.add_(x[0, 0]) * x


@pytest.mark.parametrize(
    ("module", "form", "message"),
    [
        (One(doubtful_write), "traced", "may share memory"),
        (One(collecting_loop), "scripted", "loop that depends on the inputs.*libtorch"),
        (One(unknown_operators), "scripted", "3 operators.*lgamma.*linalg_inv.*special_bessel_j0"),
        (One(rejects), "scripted", "raises an exception.*seven axes"),
        (Counter(), "scripted", "keeps no state"),
        (Accumulator(), "traced", "keeps no state"),
        (Accumulator(), "core", "keeps no state"),
    ],
)
def test_programs_that_cannot_run(module, form, message, saved):
    with pytest.raises(kiln.KilnError, match=message):
        load(saved(module, form, X), inputs=described("x"))


def test_an_input_that_nothing_describes(saved):
    with pytest.raises(kiln.KilnError, match=r"input 'input' has.*--shape input="):
        load(saved(nn.Tanh(), "scripted"))


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_checkpoints_get_advice(tmp_path):
    module, path = nn.Linear(2, 2), tmp_path / "checkpoint"
    for zipped in (True, False):
        for content, message in ((module.state_dict(), "only weights"), (module, "Python code")):
            torch.save(content, path, _use_new_zipfile_serialization=zipped)
            with pytest.raises(kiln.KilnError, match=f"{message}.*torch.export.save"):
                load(path)
    save_file(module.state_dict(), path)
    with pytest.raises(kiln.KilnError, match=r"only weights.*safetensors.torch.load_file"):
        load(path)


def test_pickled_code_never_runs(saved, tmp_path):
    trap = pickle.dumps(Trap(tmp_path / "sprung"), protocol=2)
    path = saved(nn.Tanh(), "scripted")
    rewrite(path, lambda old: {f"m/{name}": old[name] for name in old} | {"m/data.pkl": trap})
    with pytest.raises(kiln.KilnError, match=r"expected a module.*open"):
        load(path)
    assert not (tmp_path / "sprung").exists()


def test_an_aotinductor_package(saved):
    def compiled(entries):
        return {"m/data/aotinductor/model/model.so": b"", "m/archive_format": b"pt2"}

    with pytest.raises(kiln.KilnError, match="AOTInductor"):
        load(rewrite(saved(nn.Tanh(), "scripted"), compiled))


def test_a_tensor_that_is_larger_than_its_bytes(saved):
    def enlarge(entries):
        name = "data/weights/model_weights_config.json"
        entries[name] = entries[name].replace(b'{"as_int": 7}', b'{"as_int": 70000000000}')
        return {f"m/{name}": data for name, data in entries.items()}

    with pytest.raises(kiln.KilnError, match="do not fit in the 28 elements"):
        load(rewrite(saved(nn.Linear(4, 7), "exported", X), enlarge))
