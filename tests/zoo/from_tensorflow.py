"""Models that TensorFlow saves, with its own outputs for them. tensorflow_catalog.py lists them.

They are kept in $XDG_CACHE_HOME/kiln-dev/models/tensorflow/NAME/. Reading those that exist needs
only NumPy.
"""

from pathlib import Path

import numpy as np

from . import CACHE, Arrays, cached

FILES = {"savedmodel": "savedmodel", "frozen": "frozen.pb"}


def _folder(name: str) -> Path:
    def write(folder: Path) -> None:
        from .tensorflow_catalog import MODELS  # slow: imports TensorFlow

        folder.mkdir()
        MODELS[name].write(folder)

    return cached(CACHE / "tensorflow" / name, write)


def model_file(name: str, form: str = "savedmodel") -> Path:
    """`form` is a key of FILES. Both hold the same weights, and name their tensors alike."""
    return _folder(name) / FILES[form]


def samples(name: str) -> list[tuple[Arrays, Arrays]]:
    """Real inputs, each with TensorFlow's outputs. The first has batch 1."""
    return [
        (dict(np.load(path)), dict(np.load(path.with_name(path.name.replace("in", "out")))))
        for path in sorted(_folder(name).glob("in*.npz"))
    ]
