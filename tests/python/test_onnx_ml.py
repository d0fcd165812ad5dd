"""ai.onnx.ml against ONNX Runtime, one operator at a time."""

import itertools

import numpy as np
import pytest
from onnx import numpy_helper

import kiln
import oracle
from ml_models import MICROSOFT, ML, single, strings

TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]
SPLITS = [-np.inf, -1.5, -0.0, 0.0, 0.5, 2.0, np.inf]


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def check(op, *arrays, domain=ML, **attributes):
    model, inputs = single(op, *arrays, domain=domain, **attributes)
    layers = oracle.compare(model, inputs)
    return model, {layer.kernel for layer in layers}


def check_batches(op, *arrays, **attributes):
    model, kernels = check(op, *arrays, **attributes)
    assert oracle.load(model).signature.batch_dependence is None
    return kernels


def refusal(op, *arrays, **attributes):
    model, inputs = single(op, *arrays, domain=ML, **attributes)
    with pytest.raises(kiln.KilnError) as caught:
        oracle.load(model).run(inputs)
    return str(caught.value)


# ---- Trees ----


def features(rows, dtype=np.float32):
    """Many of them lie on a threshold, or beside one."""
    on = np.array(SPLITS, dtype)
    values = [*on, np.nan, *np.nextafter(on[[1, 4, 5]], 9), *np.nextafter(on[[1, 4, 5]], -9)]
    return np.random.default_rng(rows).choice(np.array(values, dtype), (rows, 5))


def forest(leaf, targets, modes=MODES, trees=11, weights=(-1, 1)):
    """The attributes of the older operators. `targets` gives a tree's from its number."""
    rng = np.random.default_rng(trees)
    nodes, votes = [], []

    def grow(tree, first, depth):
        node = [tree, len(nodes) - first, "LEAF", 0, 0.0, 0, 0, 0]
        nodes.append(node)
        if depth == 5 or rng.random() < 0.2:
            votes.extend((tree, node[1], t, rng.uniform(*weights)) for t in targets(tree))
        else:
            node[2:6] = f"BRANCH_{rng.choice(modes)}", rng.integers(5), rng.choice(SPLITS), tree % 2
            node[6:] = grow(tree, first, depth + 1), grow(tree, first, depth + 1)
        return node[1]

    for tree in range(trees):
        grow(tree, len(nodes), 0)
    names = "treeids nodeids modes featureids values missing_value_tracks_true"
    names = [f"nodes_{name}" for name in [*names.split(), "truenodeids", "falsenodeids"]]
    names += [f"{leaf}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    columns = [*zip(*nodes, strict=True), *zip(*votes, strict=True)]
    return {name: np.array(column).tolist() for name, column in zip(names, columns, strict=True)}


@pytest.mark.parametrize("mode", [*MODES, "any"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_branch_mode(mode, dtype):
    trees = forest("target", lambda _: [0], MODES if mode == "any" else [mode])
    for rows in 1, 8, 1003:
        x = features(rows, dtype)
        assert "trees" in check_batches("TreeEnsembleRegressor", x, n_targets=1, **trees)


@pytest.mark.parametrize("function", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("targets", [1, 3])
def test_aggregates(function, transform, targets):
    trees = forest("target", lambda tree: range(min(targets, 1 + tree % 2)))
    trees |= {"aggregate_function": function, "post_transform": transform, "n_targets": targets}
    check("TreeEnsembleRegressor", features(21), base_values=[0.5, -1.0, 0.0][:targets], **trees)


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("targets", [lambda tree: [tree % 3], lambda _: range(3)])
def test_three_classes(transform, targets):
    trees = forest("class", targets) | {"post_transform": transform, "outputs": 2}
    x = features(50)
    check_batches("TreeEnsembleClassifier", x, classlabels_strings=["a", "b", "é"], **trees)
    trees["base_values"] = [0.1, 0.2, -0.3]
    check_batches("TreeEnsembleClassifier", x[:1], classlabels_int64s=[7, -1, 3], **trees)


@pytest.mark.parametrize(
    ("weights", "transform", "base"),
    [
        ((0, 0.09), "NONE", None),
        ((-1, 1), "NONE", None),
        ((-1, 1), "NONE", [0.3]),
        ((-1, 1), "LOGISTIC", None),
        ((-1, 1), "LOGISTIC", [0.3]),
        ((0, 0.09), "SOFTMAX", None),
    ],
)
def test_two_classes_from_one_score(weights, transform, base):
    trees = forest("class", lambda _: [0], weights=weights)
    trees |= {"post_transform": transform, "base_values": base, "outputs": 2}
    check_batches("TreeEnsembleClassifier", features(50), classlabels_int64s=[4, 9], **trees)


def test_the_label_follows_the_probability_when_all_margins_are_positive():
    """ONNX Runtime gives the same probabilities, but labels them as if they were the margins."""
    trees = forest("class", lambda _: [0], weights=(0, 0.09))
    trees |= {"post_transform": "LOGISTIC", "base_values": [-0.5], "classlabels_int64s": [4, 9]}
    model, inputs = single("TreeEnsembleClassifier", features(50), domain=ML, outputs=2, **trees)
    got, want = oracle.load(model).run(inputs), oracle.reference(model)(inputs)["z"]
    oracle.check_outputs(got, {"y": np.where(want[:, 1] > 0.5, 9, 4), "z": want})


def test_probit():
    trees = forest("target", lambda _: [0], weights=(0, 0.09))
    check("TreeEnsembleRegressor", features(30), n_targets=1, post_transform="PROBIT", **trees)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("nan_is_member", [0, 1])
def test_sets(dtype, nan_is_member):
    def tensor(values, dtype=dtype):
        return numpy_helper.from_array(np.array(values, dtype))

    check_batches(
        "TreeEnsemble",
        np.array([*itertools.product([*range(-1, 9), 0.5, np.nan], repeat=2)], dtype),
        ml_opset=5,
        n_targets=2,
        tree_roots=[0],
        nodes_modes=tensor([6, 6], np.uint8),
        nodes_splits=tensor([0, 0]),
        membership_values=tensor([7, 0, 3, 4, 1, np.nan, 2, np.nan]),
        nodes_featureids=[0, 1],
        nodes_missing_value_tracks_true=[nan_is_member] * 2,
        nodes_truenodeids=[0, 1],
        nodes_trueleafs=[1, 1],
        nodes_falsenodeids=[1, 2],
        nodes_falseleafs=[0, 1],
        leaf_targetids=[0, 1, 0],
        leaf_weights=tensor([0.1, 0.2, 0.3]),
    )


STUMP = {
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_featureids": [1, 0, 0],
    "nodes_values": [0.0] * 3,
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
    "target_treeids": [0, 0],
    "target_nodeids": [1, 2],
    "target_ids": [0, 0],
    "target_weights": [1.0, 2.0],
}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes_falsenodeids": [0, 0, 0]}, "node 0 is its own ancestor"),
        ({"nodes_truenodeids": [5, 0, 0]}, "'nodes_truenodeids' names node 5 of tree 0"),
        ({"nodes_nodeids": [0, 0, 2]}, "two nodes with the id 0"),
        ({"nodes_featureids": [-1, 0, 0]}, "reads feature -1"),
        ({"nodes_featureids": [2, 0, 0]}, "expected at least 3 features"),
        ({"nodes_values": [0.0]}, "'nodes_values' has 1 elements; expected 3"),
        ({"nodes_modes": ["BRANCH", "LEAF", "LEAF"]}, "the mode 'BRANCH'"),
        ({"target_ids": [0, 1]}, "weight for target 1, but there are 1"),
        ({"target_nodeids": [1, 3]}, "'target_nodeids' names node 3"),
        ({"n_targets": 2**40}, "targets; expected 1 to"),
    ],
)
def test_broken_trees(change, message):
    assert message in refusal("TreeEnsembleRegressor", floats(3, 2), **STUMP | change)


def test_a_deep_chain_of_shared_children_takes_linear_time():
    depth = 20000
    trees = {
        "nodes_treeids": [0] * (depth + 1),
        "nodes_nodeids": range(depth + 1),
        "nodes_modes": ["BRANCH_LEQ"] * depth + ["LEAF"],
        "nodes_featureids": [0] * (depth + 1),
        "nodes_values": [0.0] * (depth + 1),
        "nodes_truenodeids": range(1, depth + 2),
        "nodes_falsenodeids": range(1, depth + 2),
        "target_nodeids": [depth, depth],
    }
    model, inputs = single("TreeEnsembleRegressor", floats(9, 1), domain=ML, **STUMP | trees)
    np.testing.assert_array_equal(oracle.load(model).run(inputs)["y"], np.full((9, 1), 3))


# ---- Linear models and support vector machines ----


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize(("columns", "classes"), [(1, 2), (2, 2), (4, 4)])
def test_linear(transform, columns, classes):
    model = {"coefficients": floats(columns * 6), "intercepts": floats(columns)}
    model["post_transform"] = transform
    x, labels = floats(19, 6), list("dcba")[:classes]
    check_batches("LinearClassifier", x, outputs=2, classlabels_strings=labels, **model)
    check("LinearClassifier", x[0].astype(np.int64), outputs=2, classlabels_strings=labels, **model)
    check_batches("LinearRegressor", x, targets=columns, **model)


def machine(kernel, vectors):
    support = {"support_vectors": floats(vectors * 6), "kernel_params": [0.2, 0.5, 3.0]}
    return support | {"kernel_type": kernel}


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
@pytest.mark.parametrize("sizes", [[9, 14], [5, 1, 20, 11]])
@pytest.mark.parametrize("probabilities", [False, True])
def test_svm_classifier(kernel, sizes, probabilities):
    classes, pairs = len(sizes), len(sizes) * (len(sizes) - 1) // 2
    model = machine(kernel, sum(sizes)) | {"vectors_per_class": sizes, "rho": floats(pairs)}
    model["coefficients"] = floats(sum(sizes) * (classes - 1))
    if probabilities:
        model |= {"prob_a": floats(pairs, seed=1), "prob_b": floats(pairs, seed=2)}
    x = floats(37, 6)
    check_batches("SVMClassifier", x, outputs=2, classlabels_ints=range(5, 5 + classes), **model)


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
@pytest.mark.parametrize("one_class", [0, 1])
def test_svm_regressor(kernel, one_class):
    model = machine(kernel, 21) | {"coefficients": floats(21), "rho": [0.1], "n_supports": 21}
    check_batches("SVMRegressor", floats(37, 6), one_class=one_class, **model)


def test_machines_without_support_vectors():
    x, model = floats(9, 6), {"rho": [0.3], "kernel_params": [0.0] * 3}
    check("SVMRegressor", x, coefficients=floats(6), **model)
    check(
        "SVMClassifier", x, outputs=2, coefficients=floats(18), classlabels_ints=[3, 2, 1], **model
    )


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_distances(metric, dtype):
    x, points = floats(35, 7).astype(dtype), floats(301, 7).astype(dtype)
    check("CDist", x, points, domain=MICROSOFT, metric=metric)


# ---- Features ----

HOLES = np.array([[1, np.nan, -2], [0, 0, 0], [np.nan, 4, 2.5], [-1, -3, -2]], np.float32)
WORDS = strings(["a", "", "é"], ["b", "a", "unknown"])
COUNTS = np.array([[1, 2, 3], [-4, 2, 2**40]])
STEPS = [
    ("Binarizer", floats(4, 3), {"threshold": 0.2}),
    ("Scaler", COUNTS % 7, {"offset": [1.0, 2.0, 3.0], "scale": [0.5, 2.0, -1.0]}),
    ("Scaler", floats(4, 3).astype(np.float64), {"offset": [1.0], "scale": [0.3]}),
    *(("Normalizer", np.nan_to_num(HOLES), {"norm": norm}) for norm in ("MAX", "L1", "L2")),
    ("Imputer", HOLES, {"imputed_value_floats": [7.0, 8.0, 9.0], "replaced_value_float": np.nan}),
    ("Imputer", HOLES, {"imputed_value_floats": [7.0], "replaced_value_float": -2.0}),
    ("Imputer", COUNTS, {"imputed_value_int64s": [7, 8, 9], "replaced_value_int64": 2}),
    ("OneHotEncoder", WORDS, {"cats_strings": ["é", "a", ""]}),
    ("OneHotEncoder", COUNTS, {"cats_int64s": [2, 2**40, -4]}),
    ("OneHotEncoder", np.nan_to_num(HOLES), {"cats_int64s": [0, 2, -2]}),
    ("CategoryMapper", WORDS, {"cats_strings": ["a", "b"], "cats_int64s": [5, 6]}),
    ("CategoryMapper", COUNTS, {"cats_strings": ["a", "b"], "cats_int64s": [2, 3]}),
    ("LabelEncoder", WORDS, {"classes_strings": ["b", "a"], "ml_opset": 1}),
    ("LabelEncoder", COUNTS, {"classes_strings": ["b", "a"], "default_string": "?", "ml_opset": 1}),
    ("LabelEncoder", WORDS, {"keys_strings": ["a", ""], "values_floats": [1.5, 2.5]}),
    (
        "LabelEncoder",
        HOLES,
        {"keys_floats": [-0.0, np.nan], "values_int64s": [3, 4], "ml_opset": 4},
    ),
    ("LabelEncoder", COUNTS, {"keys_int64s": range(5000), "values_int64s": range(7, 5007)}),
    *(("FeatureVectorizer", COUNTS, {"inputdimensions": [width]}) for width in (2, 3, 5)),
]


@pytest.mark.parametrize(("op", "x", "attributes"), STEPS, ids=[step[0] for step in STEPS])
def test_features(op, x, attributes):
    check_batches(op, x, **attributes)


@pytest.mark.parametrize("x", [WORDS, WORDS[0], floats(2, 3, 4)])
def test_picked_features(x):
    check("ArrayFeatureExtractor", x, np.array([[2], [0]]))
    assert "-1" in refusal("ArrayFeatureExtractor", x, np.array([-1]))


def test_an_unknown_category_is_named():
    message = refusal("OneHotEncoder", WORDS, cats_strings=["a", "b", "", "é"], zeros=0)
    assert "'unknown' is not one of the 4 values" in message


def test_a_sequence_of_maps_stays_a_tensor():
    model, inputs = single("ZipMap", floats(4, 2), domain=ML, classlabels_strings=["no", "yes"])
    np.testing.assert_array_equal(oracle.load(model).run(inputs)["y"], inputs["x0"], strict=True)
