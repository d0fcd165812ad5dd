"""Strings that a model makes reach each kind of client."""

import numpy as np
import pytest

from cli_models import save
from onnx_text import parse
from serving import json_request, serve_repository

MODEL = parse(
    21,
    """(string[n] name, int64[n] count) => (string[n] y) {
        upper = StringNormalizer<case_change_action = "UPPER">(name)
        digits = Cast<to = 8>(count)
        y = StringConcat(upper, digits) }""",
)
NAMES, COUNTS, WANT = ["café", "", "x" * 5000], [1, -20, 3], ["CAFÉ1", "-20", "X" * 5000 + "3"]


@pytest.mark.parametrize("kind", ["S", "U"])
def test_through_files(cli, tmp_path, kind):
    np.save(tmp_path / "name.npy", np.char.encode(NAMES) if kind == "S" else np.array(NAMES))
    np.save(tmp_path / "count.npy", COUNTS)
    inputs = ["--input=name=name.npy", "--input=count=count.npy"]
    cli("run", save(MODEL, tmp_path / "m.onnx"), *inputs, "--output-dir=out", cwd=tmp_path)
    assert np.char.decode(np.load(tmp_path / "out/y.npy")).tolist() == WANT


def test_through_the_server(kiln_program, tmp_path):
    arrays = {"name": np.array(NAMES, object), "count": np.array(COUNTS)}
    with serve_repository(kiln_program, tmp_path, {"m/1/model.onnx": MODEL}) as server:
        assert server.infer("m", arrays).as_numpy("y").tolist() == [s.encode() for s in WANT]
        body = json_request(**arrays)
        assert server.post("m", body).outputs()["y"]["data"] == WANT
