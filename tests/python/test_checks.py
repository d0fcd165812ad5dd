"""The project's own checks must be able to fail."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from zoo.agreement import check_outputs

CHECK_LAYERS = Path(__file__).parents[2] / "scripts" / "check_layers.py"


@pytest.mark.parametrize(
    ("layer", "header", "allowed"),
    [
        ("ops", "graph/graph.h", True),
        ("cli", "base/text.h", True),
        ("base", "sys/stat.h", True),
        ("graph", "ops/op.h", False),
        ("serve", "graph/graph.h", False),
        ("base", "../ops/op.h", False),
        ("misc", "base/text.h", False),
    ],
)
def test_the_layer_check(tmp_path, layer, header, allowed):
    (tmp_path / layer).mkdir()
    (tmp_path / layer / "file.c").write_text(f'#include "{header}"\n')
    done = subprocess.run([sys.executable, CHECK_LAYERS, tmp_path], capture_output=True, text=True)
    assert (done.returncode == 0) == allowed == ("file.c" not in done.stderr)


@pytest.mark.parametrize(
    ("got", "want"),
    [
        ([1.0, 1.001], [1.0, 1.0]),
        ([1.0, np.nan], [1.0, 1.0]),
        ([1.0, 1.0], [1.0, np.inf]),
        ([1e-20], [0.0]),
        ([[1.0]], [1.0]),
        (np.float32([1]), [1.0]),
        ([2**60 + 1], [2**60]),
    ],
)
def test_disagreement_is_caught(got, want):
    check_outputs({"y": np.array(want)}, {"y": np.array(want)})
    with pytest.raises(AssertionError):
        check_outputs({"y": np.array(got)}, {"y": np.array(want)})
