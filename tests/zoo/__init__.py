"""Real models and inputs for tests and benchmarks. catalog.py lists them.

Files are made on first use and kept in $XDG_CACHE_HOME/kiln-dev/models/NAME/. Reading those that
exist needs only NumPy. Delete a model's folder after changing its entry.
"""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kiln-dev" / "models"

# The file of each origin, in its model's folder. One that has companions has a folder of its own.
FILES = {
    "published": "published.onnx",
    "torchscript": "torchscript.onnx",
    "dynamo": "dynamo.onnx",
    "pt2": "exported.pt2",
    "traced": "traced.pt",
    "frozen": "frozen.pt",
    "scripted": "scripted.pt",
    "openvino": "openvino/model.xml",
    "openvino-f32": "openvino-f32/model.xml",
}

# The peers report usage to their makers unless these are set before they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")


def _entry(name: str) -> Any:
    from .catalog import MODELS  # slow: imports the frameworks

    return MODELS[name]


def cached(path: Path, write: Callable[[Path], None]) -> Path:
    """`path`, which `write` makes under another name if it is missing: a file or a folder."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as folder:
            write(Path(folder) / path.name)
            os.replace(Path(folder) / path.name, path)
    return path


def model_file(name: str, origin: str = "torchscript") -> Path:
    """`origin` is a key of FILES. All of a model's files hold the same network and weights."""
    file = Path(FILES[origin])

    def write(top: Path) -> None:
        path = top.parent / file
        path.parent.mkdir(exist_ok=True)
        _entry(name).write(origin, path)

    cached(CACHE / name / file.parts[0], write)
    return CACHE / name / file


def samples(name: str) -> list[Arrays]:
    """Real inputs of several shapes. The first has batch 1, and is the one to benchmark."""

    def write(folder: Path) -> None:
        folder.mkdir()
        for index, arrays in enumerate(_entry(name).inputs.samples()):
            np.savez(folder / f"{index}.npz", **arrays)

    folder = cached(CACHE / name / "samples", write)
    return [dict(np.load(path)) for path in sorted(folder.glob("*.npz"))]


def batch(name: str) -> Arrays:
    """Sixteen real photos, or sixteen reviews that are padded to the longest."""

    def write(path: Path) -> None:
        np.savez(path, **_entry(name).inputs.batch())

    return dict(np.load(cached(CACHE / name / "batch.npz", write)))
