"""Classifiers of tables, at the sizes that people serve, as ONNX files with the input `X`."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import CACHE, cached

TRAINING_ROWS, COLUMNS = 3000, 30


def _table() -> tuple[NDArray[Any], NDArray[Any]]:
    from sklearn.datasets import make_classification

    x, y = make_classification(TRAINING_ROWS + 10_000, COLUMNS, n_informative=20, random_state=0)
    return x.astype(np.float32), y


def rows() -> NDArray[Any]:
    """Synthetic ones that no model was trained on."""
    path = CACHE / "classical" / "rows.npy"
    return np.array(np.load(cached(path, lambda new: np.save(new, _table()[0][TRAINING_ROWS:]))))


def _trained(name: str) -> Any:
    import onnxmltools
    import skl2onnx
    import xgboost
    from onnxmltools.convert.common.data_types import FloatTensorType
    from sklearn import ensemble, linear_model, neighbors, svm

    x, y = (array[:TRAINING_ROWS] for array in _table())
    if name == "xgboost":
        trees = xgboost.XGBClassifier(n_estimators=200, max_depth=6, n_jobs=1).fit(x, y)
        types = [("X", FloatTensorType([None, COLUMNS]))]
        return onnxmltools.convert_xgboost(trees, initial_types=types)
    estimator = {
        "random_forest": ensemble.RandomForestClassifier(100, random_state=0),
        "logistic": linear_model.LogisticRegression(),
        "svc": svm.SVC(),
        "neighbours": neighbors.KNeighborsClassifier(),
    }[name]
    return skl2onnx.to_onnx(estimator.fit(x, y), x[:1], options={"zipmap": False})


def model_file(name: str) -> Path:
    def write(path: Path) -> None:
        path.write_bytes(_trained(name).SerializeToString())

    return cached(CACHE / "classical" / f"{name}.onnx", write)
