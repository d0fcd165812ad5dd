"""Operators on strings, against ONNX Runtime or NumPy."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import kiln
import oracle
from ml_models import MICROSOFT, chain, single, strings
from onnx_text import parse

TEXTS = strings(
    "The quick brown fox, the lazy dog.", "", "  two  blanks ", "naïve Ärger; a b ab", "x" * 300
)
GRID = strings(["a", "", "ccc"], ["é", "ee", "f" * 40])


def check(op, *arrays, **attributes):
    oracle.compare(*single(op, *arrays, **attributes))


def run(op, *arrays, **attributes):
    model, inputs = single(op, *arrays, **attributes)
    return oracle.load(model).run(inputs)["y"].tolist()


MOVES = {
    "Identity(x)": GRID,
    "Transpose(x)": GRID.T,
    "Flatten<axis = 0>(x)": GRID.reshape(1, 6),
    "Unsqueeze(x, one)": GRID[:, None],
    "Reshape(x, back)": GRID.ravel(),
    "Concat<axis = 1>(x, x)": np.hstack([GRID, GRID]),
    "Slice(x, back, far, one, back)": GRID[:, ::-1],
    "Gather<axis = 1>(x, pair)": GRID[:, [1, 2]],
    "GatherElements<axis = 1>(x, column)": strings([""], ["é"]),
    "GatherND(x, column)": GRID[::-1],
    "ScatterND(x, column, x)": GRID[::-1],
    "ScatterElements(x, rows, x)": GRID[::-1],
    "Tile(x, pair)": np.tile(GRID, (1, 2)),
    "Expand(x, deep)": np.stack([GRID, GRID]),
    "Compress<axis = 1>(x, mask)": GRID[:, [0, 2]],
    "Pad(x, pair, , one)": np.pad(GRID, ((0, 0), (1, 2)), constant_values=""),
    'Pad<mode = "edge">(x, pair, , one)': np.pad(GRID, ((0, 0), (1, 2)), "edge"),
    "Trilu(x, one)": strings(["", "", "ccc"], ["", "", "f" * 40]),
    "ReverseSequence<batch_axis = 0, time_axis = 1>(x, pair)": strings(GRID[0], GRID[1, [1, 0, 2]]),
    "Where(mask, x, word)": np.where([True, False, True], GRID, "w"),
    "OneHot(pair, three, words)": strings(["n", "y", "n"], ["n", "n", "y"]),
    "Unique(x)": np.unique(GRID),
}
CONSTANTS = {
    "one": [1],
    "three": 3,
    "back": [-1],
    "far": [-9],
    "pair": [1, 2],
    "deep": [2, 1, 1],
    "column": [[1], [0]],
    "rows": [[1] * 3, [0] * 3],
    "mask": [True, False, True],
    "word": strings("w"),
    "words": strings("n", "y"),
}


@pytest.mark.parametrize("call", MOVES)
@pytest.mark.parametrize("constant", [False, True])
def test_strings_move(call, constant):
    weights = {name: np.array(value) for name, value in CONSTANTS.items()}
    if constant:
        model = oracle.load(parse(21, f"() => (y) {{ y = {call} }}", x=GRID, **weights))
    else:
        model = oracle.load(parse(21, f"(string[n, 3] x) => (y) {{ y = {call} }}", **weights))
    want = np.vectorize(str.encode, otypes=[object])(MOVES[call])
    for _ in range(3):
        got = model.run({} if constant else {"x": GRID})["y"]
        np.testing.assert_array_equal(got, want, strict=True)


def test_equal_split_and_concat():
    check("Equal", GRID, GRID[0])
    check("Split", GRID, outputs=2, axis=1, num_outputs=2)
    check("StringConcat", GRID, GRID[:, :1])
    many = np.arange(20000).astype(str).astype(object)
    check("StringConcat", many, many[::-1])


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int8", "int64", "uint64", "?"])
def test_casts(dtype):
    x = np.array([0, 1, 100, 127]).astype(dtype)
    if x.dtype.kind == "f":
        x = np.array([0.1, -0.0, 1e-4, 65504, np.pi, np.nan, np.inf, -np.inf], dtype)
    elif x.dtype.kind in "iu":
        x = np.append(x, np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype))
    check("Cast", x, to=TensorProto.STRING)
    text = strings(*map(bytes.decode, run("Cast", x, to=TensorProto.STRING)))
    check("Cast", text, to=helper.np_dtype_to_tensor_dtype(x.dtype))


@pytest.mark.parametrize("text", ["", "12 apples", "1,5", "1\0", "9" * 20])
def test_what_is_no_number_is_named(text):
    with pytest.raises(kiln.KilnError, match=r"element 1 is '.*'; expected a number that fits"):
        run("Cast", strings(" 7 ", text), to=TensorProto.INT64)


def test_strings_made_from_constants_and_shapes_outlive_the_first_run():
    text = """(float[n] x) => (y) {
        s = Shape(x)  t = Cast<to = 8>(s)  c = Cast<to = 8>(many)  y = StringConcat(c, t) }"""
    model = oracle.load(parse(21, text, many=np.arange(5000)))
    for size in 2, 2, 3, 2, 2:
        got = model.run({"x": np.zeros(size, np.float32)})["y"]
        assert got.tolist() == [b"%d%d" % (i, size) for i in range(5000)]


def test_new_strings_count_against_the_limit_of_a_run():
    body = " ".join(f"x{i + 1} = StringConcat(x{i}, x{i})" for i in range(60))
    source = parse(21, f"(string[n] x0) => (y) {{ {body} y = Equal(x60, x0) }}")
    model = kiln.Model(source.SerializeToString(), oracle.context(), max_run_bytes=1 << 20)
    with pytest.raises(kiln.KilnError, match="max_run_bytes"):
        model.run({"x0": strings("ab")})
    assert model.run({"x0": strings("")})["y"].tolist() == [True]


@pytest.mark.parametrize("delimiter", [None, " ", "b", ", ", "ï"])
@pytest.mark.parametrize("most", [None, 0, 1, 3])
def test_split(delimiter, most):
    check("StringSplit", TEXTS, outputs=2, delimiter=delimiter, maxsplit=most)


@pytest.mark.parametrize("action", ["NONE", "LOWER", "UPPER"])
@pytest.mark.parametrize("stopwords", [None, ["ärger", "The"]])
@pytest.mark.parametrize("sensitive", [0, 1])
def test_normalizer(action, stopwords, sensitive):
    options = {"case_change_action": action, "is_case_sensitive": sensitive, "locale": "C.UTF-8"}
    words = strings("The", "the", "Ärger", "", "Straße", "Привет @[`{")
    for x in words, words[None], words[:1]:
        model, inputs = single("StringNormalizer", x, stopwords=stopwords, **options)
        model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = len(x)
        oracle.compare(model, inputs)


@pytest.mark.parametrize("pattern", [r".*\w\.", "", "x*|x{2}", r"(?i)NA.VE \pL+;.*", r"[ a-z]+$"])
def test_full_match(pattern):
    check("RegexFullMatch", np.append(TEXTS, ["ab\n"]), pattern=pattern)


def test_patterns_that_defeat_backtracking_are_still_answered():
    check("RegexFullMatch", strings("a" * 60 + "!b", "a" * 60 + "b"), pattern="(a|aa)*b")
    check("RegexFullMatch", strings("ab" * 50000, "ab" * 50000 + "c"), pattern="(a|b)*")


def test_bad_patterns_and_bad_text_are_named():
    with pytest.raises(kiln.KilnError, match=r"expression 'a\(', at offset 2"):
        run("RegexFullMatch", TEXTS, pattern="a(")
    with pytest.raises(kiln.KilnError, match="0xe9 at offset 3; expected UTF-8"):
        run("RegexFullMatch", strings(b"caf\xe9"), pattern=".*")


CUTS = [
    {"tokenexp": "[a-zA-Z0-9_]+"},
    {"tokenexp": r"\b\w\w+\b"},
    {"tokenexp": "a|ab|t|the|two"},
    {"tokenexp": r"\pL*", "mincharnum": 3},
    {"tokenexp": "."},
    {"tokenexp": "absent"},
    {"separators": [" ", "[.,;]", "ï"]},
    {"separators": [" +"], "mincharnum": 2},
    {"separators": [""]},
]


def tokenizer(cut, **options):
    return {"domain": MICROSOFT, "mark": 0, "mincharnum": 1, "pad_value": "#"} | cut | options


@pytest.mark.parametrize("cut", CUTS, ids=str)
@pytest.mark.parametrize("mark", [0, 1])
def test_tokenizer(cut, mark):
    check("Tokenizer", TEXTS, **tokenizer(cut, mark=mark))
    check("Tokenizer", GRID, **tokenizer(cut, mark=mark))


@pytest.mark.parametrize("cut", CUTS, ids=str)
@pytest.mark.parametrize("last", ["dog", "#"])
def test_documents_are_batched_unless_their_padding_counts(cut, last):
    pool = ["the", "a", "x", last, "the", "lazy", "a", "b", "x", "x"]
    counts = {"pool_strings": pool, "ngram_counts": [0, 4], "ngram_indexes": range(7), "mode": "TF"}
    counts |= {"min_gram_length": 1, "max_gram_length": 2, "max_skip_count": 0}
    nodes = [
        helper.make_node("Tokenizer", ["x"], ["t"], **tokenizer(cut)),
        helper.make_node("Flatten", ["t"], ["f"]),
        helper.make_node("TfIdfVectorizer", ["f"], ["y"], **counts),
    ]
    model = chain(nodes, {"x": TEXTS})
    oracle.compare(model, {"x": TEXTS})
    assert (oracle.load(model).signature.batch_dependence is None) == (last != "#")


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize(("least", "most", "skip"), [(1, 1, 2), (1, 3, 0), (2, 3, 2), (1, 2, 50)])
def test_ngrams(mode, least, most, skip):
    rng = np.random.default_rng(0)
    pool = [0, 1, 3, 0, 1, 1, 1, 2, 0, 0, 1, 2, 1, 1, 1, 3, 3, 0]
    options = {"pool_int64s": pool, "ngram_counts": [0, 3, 9], "ngram_indexes": rng.permutation(9)}
    options |= {"min_gram_length": least, "max_gram_length": most, "max_skip_count": skip}
    x = rng.integers(0, 5, (4, 40), np.int32)
    for rows in x, x[0]:
        check("TfIdfVectorizer", rows, mode=mode, weights=rng.random(9), **options)


@pytest.mark.parametrize("x", [TEXTS, GRID, np.arange(-3, 3, dtype=np.int32), np.linspace(0, 1, 5)])
@pytest.mark.parametrize("positive", [0, 1])
def test_murmur_hash(x, positive):
    check("MurmurHash3", x, domain=MICROSOFT, positive=positive, seed=42)
