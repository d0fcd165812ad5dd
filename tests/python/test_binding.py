"""The Python binding."""

import gc
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import kiln
import oracle
from cli_models import embedder, identity, save
from kiln._tensors import to_array, to_tensor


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


def test_strings_convert_to_a_tensor_and_back_as_bytes():
    text = np.array([["café", b"a\0b\0"], ["", b"\xff"]], object)
    borrowed = []
    got = to_array(to_tensor("x", text, borrowed), borrowed)
    assert got.tolist() == [["café".encode(), b"a\0b\0"], [b"", b"\xff"]]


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
