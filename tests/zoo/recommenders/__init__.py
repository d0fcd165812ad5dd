"""Recommenders as SavedModels, each with calls that TensorFlow has answered.

TensorFlow runs in a process of its own, because Keras 2 and Keras 3 cannot share one.
"""

import os
import pickle
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .. import CACHE, Arrays, cached

# By the module of this package that saves them.
MODELS = {
    "deepfm": "with_deepctr",
    "deepfm_strings": "with_deepctr",
    "wide_deep": "with_feature_columns",
    "wide_deep_tf1": "with_feature_columns",
    "keras_deepfm": "with_keras",
    "keras_preprocessing": "with_keras",
}


@dataclass(frozen=True)
class Call:
    """Strings are arrays of `bytes` objects."""

    signature: str
    inputs: Arrays
    outputs: Arrays


def _folder(name: str) -> Path:
    def write(folder: Path) -> None:
        folder.mkdir()
        paths = [Path(__file__).parents[2], CACHE.parent / "models-wheels"]
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(map(str, paths)),
            "TF_USE_LEGACY_KERAS": str(int(MODELS[name] != "with_keras")),
            "TF_CPP_MIN_LOG_LEVEL": "2",
            "TF_ENABLE_ONEDNN_OPTS": "0",
        }
        command = [sys.executable, "-m", f"{__name__}.{MODELS[name]}", name, str(folder)]
        subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)

    return cached(CACHE / name / "tensorflow", write)


def saved_model(name: str) -> Path:
    """The SavedModel's folder. It is named 1, so its parent is a base path to serve."""
    return _folder(name) / "1"


def calls(name: str) -> list[Call]:
    """The first has a batch of 128, and is the one to benchmark."""
    return list(pickle.loads((_folder(name) / "calls.pickle").read_bytes()))


def deepfm_as_onnx() -> tuple[Path, Arrays]:
    """The same network without its hashing, and the inputs that stand for its first call's."""
    return _folder("deepfm") / "twin.onnx", dict(np.load(_folder("deepfm") / "twin.npz"))
