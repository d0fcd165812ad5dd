"""DeepFM as the deepctr package builds it, on Keras 2."""

import sys
from pathlib import Path
from typing import Any
from unittest.mock import Mock

import numpy as np
import onnx
import tensorflow as tf

from .. import Arrays
from . import as_onnx, saving

# On import it would ask PyPI for a newer version.
sys.modules["deepctr.utils"] = Mock()

from deepctr.feature_column import DenseFeat, SparseFeat  # noqa: E402
from deepctr.models import DeepFM  # noqa: E402


def _save(folder: Path, id_type: str) -> Any:
    columns = [
        SparseFeat(name, saving.BUCKETS, saving.EMBEDDING, use_hash=True, dtype=id_type)
        for name in saving.SPARSE_FIELDS
    ] + [DenseFeat(name, 1) for name in saving.DENSE_FIELDS]
    model = DeepFM(columns, columns, dnn_hidden_units=saving.HIDDEN, task="binary")
    model.set_weights([saving.seeded(weights.shape) for weights in model.get_weights()])
    tf.saved_model.save(model, str(folder))
    return model


def deepfm(folder: Path) -> list[tuple[str, Arrays]]:
    onnx.save(as_onnx.convert(_save(folder, "int32")), folder.parent / "twin.onnx")
    batches = [saving.clicks(batch) for batch in saving.BATCHES]
    np.savez(folder.parent / "twin.npz", allow_pickle=False, **as_onnx.inputs(batches[0]))
    return [("serving_default", each) for each in batches]


def deepfm_strings(folder: Path) -> list[tuple[str, Arrays]]:
    _save(folder, "string")
    batches = [saving.clicks(batch) for batch in saving.BATCHES]
    return [
        ("serving_default", each | {k: saving.strings(each[k]) for k in saving.SPARSE_FIELDS})
        for each in batches
    ]


if __name__ == "__main__":
    saving.main(deepfm, deepfm_strings)
