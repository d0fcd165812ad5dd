"""`kiln run`, and through it .npy files as NumPy reads and writes them."""

import io

import ml_dtypes
import numpy as np
import pytest

from cli_models import embedder, identity, save

NUMBERS = ["float16", "float32", "float64", "bool"]
NUMBERS += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def npy(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


@pytest.fixture
def echo(cli, tmp_path):
    """Passes a file through an identity model. Returns the output, or the error if `status`."""

    def run(file, dtype="float32", rank=2, status=0):
        model = save(identity(dtype, [None] * rank), tmp_path / "identity.onnx")
        (tmp_path / "x.npy").write_bytes(file)
        done = cli("run", model, "--input=x.npy", "--output-dir=out", status=status, cwd=tmp_path)
        return done.stderr if status else np.load(tmp_path / "out" / "y.npy")

    return run


@pytest.mark.parametrize("dtype", NUMBERS)
def test_every_type_in_every_order(echo, dtype):
    array = np.random.default_rng(0).integers(0, 2 if dtype == "bool" else 120, (2, 3, 5))
    array = array.astype(dtype)
    for saved in array, np.asfortranarray(array, array.dtype.newbyteorder(">")):
        np.testing.assert_array_equal(echo(npy(saved), dtype, 3), array, strict=True)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("shape", [(), (7,), (2, 0, 3), (1, 2) * 4])
def test_every_version_and_rank(echo, version, shape):
    array = np.random.default_rng(0).random(shape, np.float32)
    np.testing.assert_array_equal(echo(npy(array, version), rank=len(shape)), array, strict=True)


def test_bfloat16_is_written_as_float32(echo):
    array = np.array([[1.5, -3e38, 0.1]], ml_dtypes.bfloat16)
    got = echo(npy(array), ml_dtypes.bfloat16)
    np.testing.assert_array_equal(got, array.astype(np.float32), strict=True)


GOOD = npy(np.ones((2, 3), np.float32))
BAD_FILES = {
    "takes float32, but 'x.npy' holds float64; save it with astype('float32')": npy(
        np.ones((2, 3))
    ),
    "cut short: float32 [2,3] takes 24 bytes, but 23 follow": GOOD[:-1],
    "holds extra data": GOOD + GOOD,
    "cut short within its header": GOOD[:40],
    "not a .npy file": b"1,2,3\n",
    "such as .npz": b"PK\x03\x04" + GOOD,
    "version is 9": GOOD[:6] + b"\x09" + GOOD[7:],
    "pickled Python objects": npy(np.array([[None]])),
    "structured array": npy(np.zeros((2, 3), [("a", "f4")])),
    "its type is '<m8[s]'": npy(np.zeros((2, 3), "m8[s]")),
    "more than 8 dimensions": npy(np.zeros((1,) * 9, np.float32)),
    "no valid 'shape'": GOOD.replace(b"(2, 3)", b"(2,-3)"),
    "shape is too large": GOOD.replace(b"(2, 3), }" + b" " * 20, b"(99999999999, 99999999999), }"),
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_a_bad_file_is_named_with_the_cause(echo, tmp_path, message):
    error = echo(BAD_FILES[message], status=1)
    assert message in error
    assert "x.npy" in error
    assert not (tmp_path / "out").exists()


def test_inputs_go_by_name(cli, tmp_path):
    arrays = {"attention_mask": [[1, 1, 0]], "input_ids": [[2, 0, 1]], "token_type_ids": [[0] * 3]}
    command = ["run", save(embedder(), tmp_path / "embedder.onnx")]
    for name, array in arrays.items():
        np.save(tmp_path / f"a={name}.npy", array)
        command += ["--input", f"{name}={tmp_path}/a={name}.npy"]
    assert cli(*command).stdout.split() == ["scores", "float32", "[1,3]", "[30.5,10.5,0.0]"]

    assert "token_type_ids" in cli(*command[:-2], status=1).stderr
    assert "given more than once" in cli(*command, *command[-2:], status=1).stderr
    assert (
        "must start with NAME="
        in cli(*command[:2], f"--input={tmp_path}/a=input_ids.npy", status=1).stderr
    )
    error = cli(*command[:2], f"--input=ids={tmp_path}/a=input_ids.npy", status=1).stderr
    assert "no input 'ids'; its inputs are 'input_ids', 'token_type_ids', 'attention_mask'" in error


def test_output_files_stay_in_their_folder_and_apart(cli, tmp_path):
    stems = {
        "../up": ".._up",
        "/a/b": "_a_b",
        "a/b": "a_b-3",
        "a_b": "a_b",
        "a_b-2": "a_b-2",
        "esc\x1b[2J": "esc_[2J",
        "n" * 300: "n" * 240,
        "n" * 301: "n" * 240 + "-2",
    }
    model = save(identity("float32", [2, 3], copies=stems), tmp_path / "m.onnx")
    (tmp_path / "x.npy").write_bytes(GOOD)
    printed = cli("run", model, "--input=x.npy", "--output-dir=a/b", cwd=tmp_path).stdout
    files = [str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*.npy")]
    expected = [f"a/b/{stem}.npy" for stem in stems.values()]
    assert sorted(files) == sorted([*expected, "x.npy"])
    assert [line.split()[-1] for line in printed.splitlines()] == expected
    assert "\x1b" not in printed

    cli("run", model, "--input=x.npy", "--output=a/b", "--output-dir=one", cwd=tmp_path)
    assert [path.name for path in (tmp_path / "one").iterdir()] == ["a_b-3.npy"]
