"""The Python binding."""

import contextlib
import gc
import subprocess
import sys
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import kiln
import oracle
from cli_models import embedder, identity, save


@pytest.mark.parametrize("dtype", ["float16", "float32", "uint64", "bool", ml_dtypes.bfloat16])
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 4), (300, 400)])
def test_arrays_come_back_unchanged(dtype, shape):
    array = np.random.default_rng(0).integers(0, 3, shape).astype(dtype)
    model = oracle.load(identity(dtype, [None] * len(shape)))
    np.testing.assert_array_equal(model.run({"x": array})["y"], array, strict=True)


def test_any_memory_layout_is_accepted():
    array = np.arange(24, dtype=np.float32).reshape(4, 6)
    model = oracle.load(identity("float32", [None, None]))
    for view in array.T, array[::2, ::-1], array.astype(">f4"):
        np.testing.assert_array_equal(model.run({"x": view})["y"], view)


def test_strings_of_any_kind_come_back_as_bytes():
    model = oracle.load(identity(object, [None]))
    mixed = np.array(["café", b"a\0b\0", "", b"\xff"], object)
    assert model.run({"x": mixed})["y"].tolist() == ["café".encode(), b"a\0b\0", b"", b"\xff"]
    assert model.run({"x": mixed[::-2]})["y"].tolist() == [b"\xff", b"a\0b\0"]
    for kind in "S", "U", ">U3", np.dtypes.StringDType():
        assert model.run({"x": np.array(["a", "bcd"], kind)})["y"].tolist() == [b"a", b"bcd"]
    assert model.run({"x": np.empty(0, object)})["y"].shape == (0,)
    with pytest.raises(TypeError, match="'x' holds a NoneType"):
        model.run({"x": np.empty(1, object)})


def test_any_mapping_holds_the_inputs():
    model = oracle.load(identity("int64", [1]))
    assert model.run(types.MappingProxyType({"x": [7]}))["y"] == [7]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"inputs": {0: [1]}}, TypeError, "must be a str, not 0"),
        ({"inputs": {"x\0y": [1]}}, ValueError, "null character"),
        ({"inputs": {"\udcff": [1]}}, kiln.KilnError, r"unknown input '\\xff'"),
        ({"inputs": {"x": np.zeros([1] * 9, int)}}, ValueError, "rank 9"),
        ({"inputs": {"x": [1]}, "outputs": [None]}, TypeError, "must be a str"),
        ({"inputs": {"x": [1]}, "signature": "other"}, kiln.KilnError, "other"),
        ({"inputs": {"x": [1]}, "timeout": -1}, ValueError, "timeout"),
        ({"inputs": {"x": [1]}, "priority": "high"}, TypeError, "integer"),
    ],
)
def test_bad_arguments_are_named(arguments, error, message):
    with pytest.raises(error, match=message):
        oracle.load(identity("int64", [1])).run(**arguments)


@pytest.mark.parametrize("length", [3, 1 << 16])
def test_calls_leave_no_objects_behind(length):
    model = oracle.load(identity("float32", [None], copies=("y", "z")))
    good = np.zeros(length, np.float32)

    def call_often():
        for _ in range(200):
            model.run({"x": good}, ["z"])
            model.profile({"x": good[::-1]})
            with contextlib.suppress(kiln.KilnError):
                model.run({"x": good, "other": ["text"]})
        gc.collect()
        sys._clear_type_cache()  # it keeps the names of attributes that were looked up
        return sys.getallocatedblocks()

    references, blocks = sys.getrefcount(good), call_often()
    assert call_often() - blocks < 100
    assert sys.getrefcount(good) == references


def test_a_forked_child_can_exit():
    program = "import kiln, os; context = kiln.Context(2); os.fork() and os.wait()"
    folder = Path(kiln.__file__).parents[1]
    subprocess.run([sys.executable, "-c", program], cwd=folder, check=True, timeout=120)


def test_the_signature_names_free_sizes(tmp_path):
    model = kiln.Model(save(identity("int32", ["batch", 3]), tmp_path / "model.onnx"))
    assert model.signature.inputs == (kiln.TensorInfo("x", "int32", ("batch", 3), False),)
    assert [output.name for output in model.signature.outputs] == ["y"]


def test_outputs_can_be_chosen():
    model = oracle.load(identity("int64", [1], copies="abc"))
    assert list(model.run({"x": [1]}, ["c", "a"])) == ["c", "a"]


def test_errors_become_exceptions(tmp_path):
    with pytest.raises(kiln.KilnError, match=r"absent\.onnx") as caught:
        kiln.Model(tmp_path / "absent.onnx")
    assert caught.value.code == 5
    with pytest.raises(kiln.KilnError, match="z80"):
        kiln.Context(max_isa="z80")
    model = oracle.load(identity("float32", [1]))
    with pytest.raises(kiln.KilnError, match="float64"):
        model.run({"x": [1.0]})
    with pytest.raises(TypeError, match="timedelta"):
        model.run({"x": np.zeros(1, "m8[s]")})


def test_outputs_outlive_their_model_and_inputs():
    array = np.arange(1 << 20, dtype=np.float32)
    output = kiln.Model(identity("float32", [None]).SerializeToString()).run({"x": array + 0})["y"]
    gc.collect()
    np.testing.assert_array_equal(output, array)


def test_threads_share_a_model():
    model = oracle.load(embedder())

    def score(length):
        ones = np.ones((1, length), np.int64)
        inputs = {"input_ids": ones, "attention_mask": ones, "token_type_ids": 0 * ones}
        return model.run(inputs)["scores"].sum()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(score, range(1, 50))) == [20.5 * length for length in range(1, 50)]
