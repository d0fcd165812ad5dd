"""ONNX files of classical models and text, which the specification's cases hardly cover."""

from pathlib import Path

import numpy as np
import onnx
import skl2onnx
from sklearn import ensemble, impute, linear_model, preprocessing, svm
from sklearn.feature_extraction import text


def write(folder: Path) -> None:
    numbers = np.random.default_rng(0).random((12, 2), np.float32)
    words = np.array([["red wine"], ["white wine"], ["dry red"]] * 4)
    classes = np.arange(12) % 3
    few = {"n_estimators": 2, "max_depth": 2, "random_state": 0}
    models = [
        (ensemble.RandomForestClassifier(**few), numbers, words[:, 0]),
        (ensemble.GradientBoostingClassifier(**few), numbers, classes % 2),
        (ensemble.RandomForestRegressor(**few), numbers, classes),
        (linear_model.LogisticRegression(), numbers, classes),
        (svm.SVC(probability=True, random_state=0), numbers, classes),
        (svm.SVR(kernel="poly"), numbers, classes),
        (impute.SimpleImputer(), numbers, None),
        (preprocessing.StandardScaler(), numbers, None),
        (preprocessing.OneHotEncoder(), words, None),
        (text.TfidfVectorizer(ngram_range=(1, 2)), words[:, 0], None),
    ]
    for estimator, x, y in models:
        model = skl2onnx.to_onnx(estimator.fit(x, y), x[:1])
        onnx.save(model, folder / f"{type(estimator).__name__}.onnx")
