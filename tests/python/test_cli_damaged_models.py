"""Damaged files through the program, so that its sanitized builds check the importer too."""

import subprocess

import numpy as np

from damaged_models import flipped, small_model


def test_damaged_models_give_an_answer_or_an_error(kiln_program, tmp_path):
    whole = small_model()
    np.save(tmp_path / "x.npy", np.ones((1, 2, 4, 4), np.float32))
    command = [kiln_program, "run", "model.onnx", "--input", "x=x.npy", "--output-dir", "out"]
    statuses = []
    for data in [whole, *(whole[:n] for n in range(0, len(whole), 100)), *flipped(whole, 80, 1)]:
        (tmp_path / "model.onnx").write_bytes(data)
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=60)
        assert b"Sanitizer" not in done.stderr and b"runtime error" not in done.stderr, done.stderr
        statuses.append(done.returncode)
    assert statuses[0] == 0
    assert set(statuses) == {0, 1}
