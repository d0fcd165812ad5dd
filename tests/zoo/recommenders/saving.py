"""What the modules that save recommenders share."""

import pickle
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from .. import Arrays
from . import Call

BATCHES = (128, 1, 5)

# The shape of Criteo's click logs.
SPARSE_FIELDS = [f"C{i}" for i in range(1, 27)]
DENSE_FIELDS = [f"I{i}" for i in range(1, 14)]
BUCKETS, EMBEDDING, HIDDEN = 10_000, 16, (256, 128, 64)

random = np.random.default_rng(0)

# Saves a model into a folder, and returns signatures with inputs to try.
Saver = Callable[[Path], Iterable[tuple[str, Arrays]]]


def strings(texts: Any) -> Any:
    return np.vectorize(lambda text: str(text).encode(), otypes=[object])(texts)


def clicks(batch: int) -> Arrays:
    """Ids take all of int32's range, as a load generator's do."""
    ids = {name: random.integers(-(2**31), 2**31, (batch, 1), np.int32) for name in SPARSE_FIELDS}
    return ids | {name: random.random((batch, 1), np.float32) for name in DENSE_FIELDS}


def seeded(shape: Any) -> Any:
    """Fresh embeddings and biases are nearly zero, which would hide faults."""
    is_layer = len(shape) == 2 and shape[0] < 1000
    return random.normal(0, shape[0] ** -0.5 if is_layer else 0.1, shape).astype(np.float32)


def main(*savers: Saver) -> None:
    """Runs the saver that the command line names, and records what the saved file answers."""
    name, folder = sys.argv[1], Path(sys.argv[2])
    asked = list(next(each for each in savers if each.__name__ == name)(folder / "1"))
    model = tf.saved_model.load(str(folder / "1"))
    calls = []
    for signature, inputs in asked:
        outputs = model.signatures[signature](**{k: tf.constant(v) for k, v in inputs.items()})
        calls.append(Call(signature, inputs, {k: v.numpy() for k, v in outputs.items()}))
    (folder / "calls.pickle").write_bytes(pickle.dumps(calls))
