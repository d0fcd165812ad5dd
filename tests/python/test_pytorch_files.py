"""PyTorch files that PyTorch would never write. Their entries are written here by hand."""

import io
import pickle
import zipfile

import numpy as np
import pytest

import kiln
import oracle

WEIGHTS = np.arange(4, dtype=np.float32)


def pickled(value):
    """The opcodes that make `value`."""
    return pickle.dumps(value, protocol=2)[2:-1]


def tensor(key="0", offset=0, sizes=(4,), strides=(1,)):
    storage = b"(" + pickled("storage") + b"ctorch\nFloatStorage\n" + pickled(key) + b"tQ"
    layout = b"".join(map(pickled, (offset, sizes, strides)))
    return b"ctorch._utils\n_rebuild_tensor_v2\n(" + storage + layout + b"tR"


def archive(entries):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as zipped:
        for name, data in entries.items():
            zipped.writestr(f"m/{name}", data)
    return file.getvalue()


def script(*lines, weight=None):
    body = "".join(f"    {line}\n" for line in lines or ["return self.w"])
    module = b"c__torch__\nM\n)\x81}" + pickled("w") + (weight or tensor()) + b"sb."
    code = f"class M(Module):\n  def forward(self):\n{body}"
    entries = {"data.pkl": module, "constants.pkl": b").", "code/__torch__.py": code}
    return archive(entries | {"data/0": WEIGHTS.tobytes()})


def refusal(source):
    with pytest.raises(kiln.KilnError) as caught:
        oracle.load(source)
    return str(caught.value)


def test_the_handwritten_file_is_whole():
    np.testing.assert_array_equal(oracle.load(script()).run({})["output__0"], WEIGHTS)


@pytest.mark.parametrize("name", ["../secret", "../../secret", "{folder}/secret"])
def test_storages_are_only_entries_of_the_archive(tmp_path, name):
    (tmp_path / "secret").write_bytes(WEIGHTS.tobytes())
    path = tmp_path / "model/model.pt"
    (path.parent / "data").mkdir(parents=True)
    path.write_bytes(script(weight=tensor(name.format(folder=tmp_path))))
    assert "the archive does not hold it" in refusal(path)


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ({"sizes": (2**40,)}, "do not fit in the 4 elements"),
        ({"offset": 1}, "do not fit in the 4 elements"),
        ({"offset": 3, "strides": (-1,)}, "do not fit in the 4 elements"),
        ({"sizes": (5,), "strides": (2**62,)}, "do not fit in the 4 elements"),
        ({"sizes": (2**40, 2**40), "strides": (0, 0)}, "too large"),
    ],
)
def test_tensors_must_fit_their_storage(layout, message):
    assert message in refusal(script(weight=tensor(**layout)))


def test_endless_differences():
    assert "limit of 1024" in refusal(script(f"return torch.diff(self.w, {2**62})"))


def test_an_endless_loop():
    assert "too large a graph" in refusal(script("while True:", "  x = 1"))


@pytest.mark.parametrize(
    ("items", "message"), [(3_500_000, "too large a graph"), (12_000_000, "32 times its size")]
)
def test_a_program_that_is_compressed_too_well(items, message):
    assert message in refusal(archive({"models/model.json": "[" + "{}," * items + "{}]"}))
