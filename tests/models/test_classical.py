"""Models that scikit-learn and XGBoost trained, against their own predictions."""

import functools

import numpy as np
import onnxmltools
import pytest
import skl2onnx
import xgboost
from onnxmltools.convert.common import data_types as xgboost_types
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from sklearn import (
    calibration,
    cluster,
    compose,
    datasets,
    decomposition,
    ensemble,
    feature_extraction,
    feature_selection,
    gaussian_process,
    impute,
    linear_model,
    mixture,
    multiclass,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.feature_extraction import text
from sklearn.pipeline import make_pipeline

import kiln
import oracle
from serving import serve_repository
from zoo.agreement import TOLERANCE, relative_error

pytestmark = pytest.mark.filterwarnings("ignore")


@functools.cache
def table(task):
    """Rows to train on, their targets, and other rows."""
    x, y = datasets.load_wine(return_X_y=True)
    x = preprocessing.scale(x).astype(np.float32)
    if task == "values":
        x, y = x[:, 1:], x[:, 0]
    elif task == "two":
        y = np.where(y == 1, 7, -2)
    else:
        y = np.array(["barolo", "grignolino", "barbera"])[y]
    return x[::2], y[::2], x[1::2]


def run(model, inputs):
    """Every model can be batched, but for those that measure distances in a loop."""
    loaded = oracle.load(model)
    loops = any(node.op_type == "Scan" for node in model.graph.node)
    assert loops or loaded.signature.batch_dependence is None
    return list(loaded.run(inputs).values())


def assert_close(got, want):
    want = want.toarray() if hasattr(want, "toarray") else want
    assert relative_error(got.reshape(want.shape), want) <= TOLERANCE


def assert_labels(got, want):
    np.testing.assert_array_equal(got.ravel().astype(want.dtype), want)


def check_classifier(model, inputs, estimator, x):
    labels, scores = run(model, inputs)
    assert_labels(labels, estimator.predict(x))
    if hasattr(estimator, "predict_proba"):
        assert_close(scores, estimator.predict_proba(x))


def named(estimators):
    return pytest.mark.parametrize("estimator", estimators, ids=lambda e: type(e).__name__)


FEW = {"n_estimators": 12, "random_state": 0}
LOGISTIC = linear_model.LogisticRegression


@named(
    [
        LOGISTIC(),
        linear_model.RidgeClassifier(),
        linear_model.SGDClassifier(loss="log_loss", random_state=0),
        svm.LinearSVC(),
        svm.SVC(),
        svm.SVC(probability=True, random_state=0),
        svm.NuSVC(kernel="poly", probability=True, random_state=0),
        tree.DecisionTreeClassifier(random_state=0),
        ensemble.RandomForestClassifier(13, min_samples_leaf=3, random_state=0),
        ensemble.ExtraTreesClassifier(13, min_samples_leaf=3, random_state=0),
        ensemble.GradientBoostingClassifier(**FEW),
        ensemble.AdaBoostClassifier(**FEW),
        ensemble.BaggingClassifier(LOGISTIC(), **FEW),
        ensemble.VotingClassifier(
            [("a", LOGISTIC()), ("b", naive_bayes.GaussianNB())],
            voting="soft",
            flatten_transform=False,
        ),
        ensemble.StackingClassifier([("a", LOGISTIC()), ("b", naive_bayes.GaussianNB())]),
        calibration.CalibratedClassifierCV(svm.LinearSVC(), cv=2),
        multiclass.OneVsRestClassifier(LOGISTIC()),
        naive_bayes.GaussianNB(),
        naive_bayes.BernoulliNB(),
        neural_network.MLPClassifier((16,), max_iter=30, random_state=0),
        neighbors.KNeighborsClassifier(),
    ]
)
@pytest.mark.parametrize("task", ["two", "three"])
@pytest.mark.long
def test_classifiers(estimator, task):
    train, y, x = table(task)
    model = skl2onnx.to_onnx(estimator.fit(train, y), train[:1])
    check_classifier(model, {"X": x}, estimator, x)


@named(
    [
        linear_model.LinearRegression(),
        linear_model.PoissonRegressor(alpha=0.1),
        svm.SVR(),
        svm.LinearSVR(random_state=0),
        ensemble.RandomForestRegressor(**FEW),
        ensemble.GradientBoostingRegressor(**FEW),
        neural_network.MLPRegressor(hidden_layer_sizes=(16,), max_iter=30, random_state=0),
        neighbors.KNeighborsRegressor(),
        gaussian_process.GaussianProcessRegressor(gaussian_process.kernels.RBF(3), alpha=0.5),
    ]
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.long
def test_regressors(estimator, dtype):
    train, y, x = (array.astype(dtype) for array in table("values"))
    (got,) = run(skl2onnx.to_onnx(estimator.fit(train, np.exp(y)), train[:1]), {"X": x})
    assert_close(got, estimator.predict(x))


@named(
    [
        preprocessing.RobustScaler(),
        preprocessing.MinMaxScaler(),
        preprocessing.Normalizer(),
        preprocessing.Binarizer(),
        preprocessing.PolynomialFeatures(),
        preprocessing.PowerTransformer(),
        preprocessing.KBinsDiscretizer(encode="onehot-dense", strategy="uniform", n_bins=3),
        decomposition.PCA(4),
        feature_selection.SelectKBest(k=3),
        cluster.KMeans(3, random_state=0),
    ]
)
@pytest.mark.long
def test_transformers(estimator):
    train, y, x = table("three")
    *_, got = run(skl2onnx.to_onnx(estimator.fit(train, y), train[:1]), {"X": x})
    assert_close(got, estimator.transform(x))


@named(
    [ensemble.IsolationForest(**FEW), svm.OneClassSVM(), neighbors.LocalOutlierFactor(novelty=True)]
)
def test_outlier_detectors(estimator):
    train, _, x = table("three")
    model = skl2onnx.to_onnx(
        estimator.fit(train), train[:1], target_opset={"": 18, "ai.onnx.ml": 3}
    )
    labels, scores = run(model, {"X": x})
    assert_labels(labels, estimator.predict(x))
    assert_close(scores, estimator.decision_function(x))


def test_a_mixture():
    train, _, x = table("three")
    estimator = mixture.GaussianMixture(3, random_state=0, reg_covar=1).fit(train)
    check_classifier(skl2onnx.to_onnx(estimator, train[:1]), {"X": x}, estimator, x)


def test_neighbours_by_cdist():
    train, y, x = table("three")
    estimator = neighbors.KNeighborsClassifier().fit(train, y)
    model = skl2onnx.to_onnx(estimator, train[:1], options={"optim": "cdist"})
    check_classifier(model, {"X": x}, estimator, x)


def with_holes(x):
    return np.where(np.random.default_rng(len(x)).random(x.shape) < 0.15, np.nan, x)


@pytest.mark.parametrize("task", ["two", "three", "values"])
def test_xgboost_with_missing_values(task):
    train, y, x = table(task)
    train, x = with_holes(train), with_holes(x[1:])
    if task == "values":
        estimator = xgboost.XGBRegressor(**FEW, n_jobs=1).fit(train, y)
    else:
        estimator = xgboost.XGBClassifier(**FEW, n_jobs=1)
        estimator.fit(train, np.unique(y, return_inverse=True)[1])
    types = [("X", xgboost_types.FloatTensorType([None, x.shape[1]]))]
    model = onnxmltools.convert_xgboost(estimator, initial_types=types)
    if task == "values":
        assert_close(run(model, {"X": x})[0], estimator.predict(x))
    else:
        check_classifier(model, {"X": x}, estimator, x)


def mixed(x, towns):
    rng = np.random.default_rng(len(towns))
    names = np.stack([rng.choice(towns, len(x)), np.where(x[:, 0] > 0, "high", "low")], 1)
    inputs = {"numbers": with_holes(x), "town": names[:, :1], "grade": names[:, 1:]}
    return inputs, np.hstack([inputs["numbers"].astype(object), names.astype(object)])


def test_a_pipeline_with_categories_and_missing_values_is_served(kiln_program, tmp_path):
    train, y, x = table("three")
    columns = compose.make_column_transformer(
        (make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler()), list(range(13))),
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), [13]),
        (preprocessing.OrdinalEncoder(), [14]),
    )
    pipeline = make_pipeline(columns, ensemble.GradientBoostingClassifier(**FEW))
    pipeline.fit(mixed(train, ["Asti", "Città", "Alba"])[1], y)
    types = [("numbers", FloatTensorType([None, 13]))]
    types += [(name, StringTensorType([None, 1])) for name in ("town", "grade")]
    model = skl2onnx.convert_sklearn(pipeline, initial_types=types)
    inputs, rows = mixed(x, ["Asti", "Città", "Alba", "Cuneo"])
    check_classifier(model, inputs, pipeline, rows)

    inputs |= {name: inputs[name].astype(object) for name in ("town", "grade")}
    files = {"wine/1/model.onnx": model, "wine/config.pbtxt": "max_batch_size: 128"}
    with serve_repository(kiln_program, tmp_path, files) as server:
        result = server.infer("wine", inputs)
    assert_labels(result.as_numpy("output_label"), pipeline.predict(rows))
    assert_close(result.as_numpy("output_probability"), pipeline.predict_proba(rows))


@functools.cache
def paragraphs():
    """Of the descriptions of two data sets, and which each is from."""
    sets = [datasets.load_wine(), datasets.load_breast_cancer()]
    parts = [(part, i) for i, data in enumerate(sets) for part in data.DESCR.split("\n\n")]
    return np.array([part for part, _ in parts], object), np.array([i for _, i in parts])


@named(
    [
        text.CountVectorizer(token_pattern=r"[a-z]+", binary=True),
        text.TfidfVectorizer(token_pattern=r"\b\w\w+\b", ngram_range=(1, 3)),
        text.TfidfVectorizer(token_pattern=r"\w+", lowercase=False, max_features=50),
    ]
)
def test_text_classifiers(estimator):
    x, y = paragraphs()
    pipeline = make_pipeline(estimator, LOGISTIC()).fit(x[::2], y[::2])
    options = {id(estimator): {"locale": "C.UTF-8"}}
    types = [("X", StringTensorType([None, 1]))]
    model = skl2onnx.convert_sklearn(pipeline, initial_types=types, options=options)
    check_classifier(model, {"X": x[:, None]}, pipeline, x)


def test_hashed_features():
    x = np.array([["a", "bb"], ["città", "a"], ["dddd", "eeeee"]], object)
    hasher = feature_extraction.FeatureHasher(16, input_type="string", dtype=np.float32)
    model = skl2onnx.convert_sklearn(hasher, initial_types=[("X", StringTensorType([None, 2]))])
    assert_close(run(model, {"X": x})[0], hasher.transform(x))


def test_a_model_that_takes_dicts_is_told_how_to_export():
    vectorizer = feature_extraction.DictVectorizer().fit([{"a": 1.0}])
    key, value = StringTensorType([1]), FloatTensorType([1])
    types = [("X", skl2onnx.common.data_types.DictionaryType(key, value))]
    with pytest.raises(kiln.KilnError, match=r"DictVectorizer.*export the steps after it"):
        oracle.load(skl2onnx.convert_sklearn(vectorizer, initial_types=types))
