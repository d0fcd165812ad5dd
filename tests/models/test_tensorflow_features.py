"""TensorFlow's operators on strings, tables, segments and sparse tensors, against TensorFlow."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

import kiln
import oracle
import tensorflow_cases
from tensorflow_cases import floats
from zoo.agreement import check_outputs

pytestmark = pytest.mark.long
raw = tf.raw_ops
random = np.random.default_rng(0)


def texts(*items):
    return np.array([each if isinstance(each, bytes) else each.encode() for each in items], object)


@pytest.fixture
def load(tmp_path):
    """Saves a function of arrays, with all sizes free. Returns Kiln's run and TensorFlow's."""
    folders = (tmp_path / str(number) for number in itertools.count())

    def load(function, *arrays, tracking=None):
        def flat(*tensors):
            results = tf.nest.flatten(function(*tensors), expand_composites=True)
            return {f"y{i}": tf.identity(each) for i, each in enumerate(results)}

        specs = [
            tf.TensorSpec([None] * each.ndim, tf.as_dtype(each.dtype), f"x{i}")
            for i, each in enumerate(arrays)
        ]
        module, folder = tf.Module(), next(folders)
        module.tracked = tracking
        concrete = tf.function(flat, autograph=False).get_concrete_function(*specs)
        tf.saved_model.save(module, str(folder), concrete)
        model = kiln.Model(folder, oracle.context())

        def theirs(*given):
            results = concrete(*map(tf.constant, given))
            strings = {name for name, each in results.items() if each.dtype == tf.string}
            return {
                k: np.array(v.numpy(), object if k in strings else None) for k, v in results.items()
            }

        return lambda *given: model.run({f"x{i}": each for i, each in enumerate(given)}), theirs

    return load


@pytest.fixture
def check(load):
    """Also tries no rows at all, unless `empty` is false."""

    def check(function, *arrays, tracking=None, empty=True):
        ours, theirs = load(function, *arrays, tracking=tracking)
        check_outputs(ours(*arrays), theirs(*arrays), 1e-6)
        if empty:
            arrays = [each[:0] for each in arrays]
            check_outputs(ours(*arrays), theirs(*arrays))

    return check


# ---- Strings ----

SENTENCES = texts("", " ", "a b", "  The quick,brown\tfox ", ",a,,b,", "größe ÄÖ", "a<>b<><>c", "x")


def integers_of_every_length(dtype):
    limits = np.iinfo(dtype)
    edges = [sign * (10**n + k) for n in range(19) for k in (-1, 0, 1) for sign in (-1, 1)]
    edges = [each for each in edges if limits.min <= each <= limits.max] + [limits.min, limits.max]
    spread = random.integers(limits.min, limits.max, 4000) >> random.integers(0, limits.bits, 4000)
    return np.concatenate([edges, spread]).astype(dtype)


def hashes(x):
    return [
        function(x, buckets)
        for buckets in (1, 1000, 2**63 - 1)
        for function in (
            tf.strings.to_hash_bucket_fast,
            tf.strings.to_hash_bucket,
            lambda x, buckets: tf.strings.to_hash_bucket_strong(x, buckets, [5, 2**62 + 3]),
        )
    ]


def test_hashes_of_strings(check):
    check(hashes, texts(*(random.bytes(size) for size in range(300))))


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_hashes_of_integers(check, dtype):
    check(lambda x: [*hashes(tf.as_string(x)), tf.as_string(x)], integers_of_every_length(dtype))


def test_numbers_as_strings(check):
    def spell(x, n):
        options = [{}, {"precision": 2}, {"scientific": True}, {"shortest": True}]
        options += [{"width": 12, "fill": fill, "precision": 1} for fill in "0+- "]
        return [
            *(
                tf.as_string(each, **option)
                for option in options
                for each in (x, tf.cast(x, "double"))
            ),
            tf.as_string(n, width=5, fill="0"),
            tf.as_string(n, width=3),
            tf.as_string(tf.cast(n, tf.uint8)),
            tf.as_string(n > 0),
        ]

    reals = np.float32([0, -1.5, 3.14159274, 1e20, 1e-7, np.inf, np.nan])
    check(spell, reals, np.int32([0, -7, 12345678]))


def test_strings_as_numbers(check):
    check(
        lambda x, n: [
            *(tf.strings.to_number(x, each) for each in (tf.float32, tf.float64)),
            *(tf.strings.to_number(n, each) for each in (tf.int32, tf.int64)),
        ],
        texts("1.5", " -2e3 ", "inf", "7", ".25"),
        texts("0", "-12", " 2147483647"),
    )


def test_splitting(check):
    def split(x):
        return [
            *(
                raw.StringSplitV2(input=x, sep=sep, maxsplit=most)
                for sep in ("", ",", "<>")
                for most in (-1, 0, 1, 2)
            ),
            *(
                raw.StringSplit(input=x, delimiter=sep, skip_empty=skip)
                for sep in ("", " ", ", ")
                for skip in (True, False)
            ),
            tf.strings.split(x).to_tensor(),
            tf.strings.bytes_split(x),
            tf.strings.unicode_split(x, "UTF-8"),
        ]

    check(split, SENTENCES)


def test_joining(check):
    def join(x):
        cube = tf.reshape(x, [-1, 2, 2])
        return [
            tf.strings.join([x, "-", x]),
            tf.strings.join([x, x, x], ", "),
            *(
                tf.strings.reduce_join(cube, axes, separator="+")
                for axes in (0, -1, [0, 2], [2, 1], None)
            ),
            tf.strings.reduce_join(cube, 1, keepdims=True),
            tf.strings.reduce_join(tf.strings.split(x), 1, separator="_"),
            tf.strings.unsorted_segment_join(x, tf.strings.length(x) % 3, 4, "|"),
        ]

    check(join, SENTENCES, empty=False)


def test_ngrams(check):
    options = [
        {"ngram_width": 2},
        {"ngram_width": [1, 3], "separator": "|"},
        {"ngram_width": 3, "pad_values": ("<", ">")},
        {"ngram_width": [2, 4], "pad_values": "_", "padding_width": 1},
        {"ngram_width": 3, "preserve_short_sequences": True},
        {"ngram_width": 6, "preserve_short_sequences": True, "pad_values": "_", "padding_width": 1},
    ]
    check(lambda x: [tf.strings.ngrams(tf.strings.split(x), **each) for each in options], SENTENCES)


def test_editing(check):
    def edit(x):
        padded = tf.strings.join([x, "éb"])
        return [
            tf.strings.lower(x),
            tf.strings.upper(x),
            tf.strings.lower(x, "utf-8"),
            tf.strings.strip(x),
            *(tf.strings.length(x, unit) for unit in ("BYTE", "UTF8_CHAR")),
            *(
                tf.strings.substr(padded, start, size, unit=unit)
                for start, size in ((0, 3), (2, 99), (-2, 1), (1, -1))
                for unit in ("BYTE", "UTF8_CHAR")
            ),
        ]

    check(edit, SENTENCES)


def test_letter_case(check):
    letters = [chr(c) for c in range(0x20000) if chr(c).lower() != chr(c).upper()]
    words = texts(*letters, "ΟΔΟΣ", "ΣΑΣ ΟΔΟΣ.", "Σ", "ΔΣ'Δ", "Ω\u0301Σ\u0301 1Σ", "İstanbul")
    check(lambda x: [tf.strings.lower(x, "utf-8"), tf.strings.upper(x, "utf-8")], words)


def test_regular_expressions(check):
    rewrites = [(r"[,\s]+", ""), (r"(\w)(x)?", r"<\2\1\0\\>"), ("a*", "-"), ("^", "^"), ("$", "$")]
    check(
        lambda x: [
            *(
                tf.strings.regex_replace(x, *each, every)
                for each in rewrites
                for every in (True, False)
            ),
            tf.strings.regex_replace(x, tf.constant("b|ö"), tf.constant("B")),
            tf.strings.regex_full_match(x, "a.*"),
            tf.strings.regex_full_match(x, tf.constant(r"\s*")),
        ],
        SENTENCES,
    )


def test_unicode(check):
    damaged = [
        bytes(
            random.choice(
                [0x41, 0x80, 0xA0, 0xC3, 0xE0, 0xE2, 0xED, 0xF0, 0xF4, 0xFF, 9], 6
            ).tolist()
        )
        for _ in range(200)
    ]
    check(
        lambda x: [
            tf.strings.unicode_decode_with_offsets(x, "UTF-8"),
            tf.strings.unicode_decode(x, "UTF-8", "ignore"),
            tf.strings.unicode_decode(x, "UTF-8", "replace", 63, True),
        ],
        texts(*SENTENCES, "😀€", *damaged),
    )
    points = np.int32([[65, 0xF6, 0x20AC, 0x1F600], [-1, 0xD800, 0x110000, 0]])
    check(lambda x: tf.strings.unicode_encode(x, "UTF-8"), points)


# ---- Tables ----


def test_tables(check, tmp_path):
    lookup, index = tf.lookup, tf.lookup.TextFileIndex
    (words := tmp_path / "words.txt").write_bytes("a b\r\nx\r\ngröße ÄÖ".encode())
    (columns := tmp_path / "columns.csv").write_text("5,x,0.5\n7,a b,-2\n9,,3\n")

    def from_file(path, key_type, key, value_type, value, default, **options):
        source = lookup.TextFileInitializer(str(path), key_type, key, value_type, value, **options)
        return lookup.StaticHashTable(source, default)

    listed = lookup.KeyValueTensorInitializer(["x", "", " "], np.int64([2, 0, 1]))
    mutable = lookup.experimental.MutableHashTable(tf.string, tf.float32, -1)
    mutable.insert(["x", "a b"], [1.5, 2.5])
    vectors = lookup.experimental.MutableHashTable(tf.string, tf.float32, [7, 8])
    vectors.insert(["x", " "], floats(2, 2))
    by_word = [
        lookup.StaticVocabularyTable(listed, 5),
        from_file(words, tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER, -1),
        from_file(
            words,
            tf.string,
            index.WHOLE_LINE,
            tf.int64,
            index.LINE_NUMBER,
            -1,
            vocab_size=2,
            value_index_offset=10,
        ),
        from_file(columns, tf.string, 1, tf.float32, 2, 0, delimiter=","),
        mutable,
        vectors,
        lookup.experimental.MutableHashTable(tf.string, tf.int64, 3),
    ]
    dense = lookup.experimental.DenseHashTable(tf.int64, tf.int64, -5, -100, -101)
    dense.insert(np.int64([1, 7]), np.int64([10, 70]))
    by_number = [
        from_file(words, tf.int64, index.LINE_NUMBER, tf.string, index.WHOLE_LINE, "?"),
        from_file(columns, tf.int64, 0, tf.string, 1, "?", delimiter=","),
        dense,
    ]
    check(
        lambda x, n: [
            *((table.lookup(x), table.size()) for table in by_word),
            *(table.lookup(n) for table in by_number),
        ],
        SENTENCES,
        np.arange(-1, 11),
        tracking=by_word + by_number,
    )


# ---- Segments and bins ----


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_segments(check, dtype):
    def reduce(x, ids):
        shuffled = tf.reverse(ids, [0]) - 1
        return [
            *(
                getattr(tf.math, f"segment_{each}")(x, ids)
                for each in ("sum", "mean", "max", "min", "prod")
            ),
            *(
                getattr(tf.math, f"unsorted_segment_{each}")(x, shuffled, 7)
                for each in ("sum", "max", "min", "prod")
            ),
            tf.math.unsorted_segment_sum(x, tf.stack([ids, shuffled], 1), 6),
        ]

    check(reduce, (floats(7, 2, 19) * 4).astype(dtype), np.int32([1, 1, 1, 2, 4, 4, 5]))


def test_sparse_segments(check):
    table = tf.constant(floats(50, 20))
    functions = (tf.sparse.segment_sum, tf.sparse.segment_mean, tf.sparse.segment_sqrt_n)
    check(
        lambda picks, ids: [f(table, picks, ids, count) for f in functions for count in (None, 40)],
        random.integers(0, 50, 100),
        np.sort(random.integers(0, 35, 100)).astype(np.int32),
    )


def test_bins(check):
    def sort_into_bins(x):
        ids, boundaries = tf.cast(tf.abs(x) * 3, tf.int32), [-1.0, 0.0, 0.0, 1.0, 2.0]
        ragged, sparse = tf.RaggedTensor.from_tensor(ids, padding=0), tf.sparse.from_dense(ids)
        count = tf.math.bincount
        return [
            *(
                raw.Bucketize(input=each, boundaries=boundaries)
                for each in (x, ids, tf.round(x), x / 0 * 0)
            ),
            *(tf.searchsorted(tf.sort(ids), ids, side) for side in ("left", "right")),
            count(ids),
            count(ids, x, maxlength=3),
            *(
                count(each, axis=-1, minlength=9, binary_output=binary)
                for each in (ids, ragged, sparse)
                for binary in (False, True)
            ),
            count(ids, x, axis=-1),
        ]

    check(sort_into_bins, floats(9, 5), empty=False)


def test_partitions(check):
    def partition(x, ids):
        parts = tf.dynamic_partition(x, ids, 4)
        places = tf.dynamic_partition(tf.range(tf.size(ids)), ids, 4)
        return [
            parts,
            tf.dynamic_stitch(places, parts),
            tf.unique(ids),
            tf.unique_with_counts(ids, tf.int64),
            raw.UniqueV2(x=tf.sign(x), axis=[0]),
        ]

    check(partition, floats(9, 2), np.int32([3, 0, 0, 1, 3, 1, 0, 3, 3]), empty=False)


# ---- Sparse and ragged tensors ----


def mostly_zero(*shape):
    x = floats(*shape) * (random.random(shape) < 0.4)
    x[1] = x[-1] = 0
    return x


def test_sparse_tensors(check):
    def rearrange(x):
        sparse = tf.sparse.from_dense(x)
        backwards = tf.SparseTensor(sparse.indices[::-1], sparse.values[::-1], sparse.dense_shape)
        return [
            tf.sparse.to_dense(sparse, 7.0),
            tf.sparse.reshape(sparse, [-1, 2, 3]),
            tf.sparse.reorder(backwards),
            tf.sparse.transpose(sparse),
            *(
                raw.SparseFillEmptyRows(
                    indices=s.indices, values=s.values, dense_shape=s.dense_shape, default_value=9.0
                )
                for s in (sparse, backwards)
            ),
            tf.sparse.slice(sparse, [2, 1], [4, 100]),
            *(tf.sparse.concat(axis, [sparse, sparse, sparse]) for axis in (0, -1)),
            tf.sparse.retain(sparse, sparse.values > 0),
            tf.sparse.add(sparse, x),
            sparse * x[0],
            sparse / 2.0,
            tf.sparse.reduce_sum(sparse, 1),
            tf.sparse.reduce_sum(sparse, [0, -1], keepdims=True),
        ]

    check(rearrange, mostly_zero(8, 6), empty=False)


def test_sparse_products(check):
    def multiply(a, b):
        product = tf.sparse.sparse_dense_matmul
        return [
            product(tf.sparse.from_dense(a), b),
            product(tf.sparse.from_dense(tf.transpose(a)), tf.transpose(b), True, True),
            raw.SparseMatMul(a=a, b=b, a_is_sparse=True),
            raw.SparseMatMul(
                a=tf.transpose(a), b=tf.transpose(b), transpose_a=True, transpose_b=True
            ),
        ]

    check(multiply, mostly_zero(8, 30), floats(30, 21), empty=False)


def test_embeddings_of_sparse_ids(check):
    shards = [tf.Variable(floats(10, 5)) for _ in range(3)]

    def embed(x):
        weights = tf.sparse.from_dense(x)
        ids = weights.with_values(tf.cast(tf.abs(weights.values) * 100, tf.int64) % 10)
        return [
            tf.nn.safe_embedding_lookup_sparse(table, ids, each, combiner)
            for table, each, combiner in [
                (shards, None, "sum"),
                (shards[0], weights, "mean"),
                (shards[1], None, "sqrtn"),
            ]
        ]

    check(embed, mostly_zero(8, 6), tracking=shards, empty=False)


@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrtn"])
@pytest.mark.parametrize("default_id", [None, 3])
def test_ragged_features_are_embedded_in_one_step(combiner, default_id):
    table = floats(9, 5)

    def embed(ids, splits):
        sparse = tf.RaggedTensor.from_row_splits(ids, splits, validate=False).to_sparse()
        return tf.nn.safe_embedding_lookup_sparse(table, sparse, None, combiner, default_id)

    ids, splits = np.array([0, 8, -1, 4, -50, 5, 5]), np.array([0, 0, 2, 2, 3, 7, 7])
    steps = tensorflow_cases.work(tensorflow_cases.check(embed, ids, splits))
    assert default_id or steps == ["SegmentReduce"]


def test_crosses(check):
    def cross(x, n):
        words = tf.strings.split(x)
        mixed = [words.to_sparse(), n, tf.sparse.from_dense(n), x[:, None]]
        strings = [words.to_sparse(), x[:, None]]
        parts = {
            "indices": [strings[0].indices],
            "values": [strings[0].values],
            "shapes": [strings[0].dense_shape],
            "dense_inputs": strings[1:],
        }
        return [
            tf.sparse.cross(mixed),
            tf.sparse.cross(strings, separator="/"),
            tf.sparse.cross_hashed(mixed),
            tf.sparse.cross_hashed(mixed, 100, 42),
            tf.ragged.cross([n, words, *mixed]),
            tf.ragged.cross_hashed([n, words, *mixed], 1000),
            *(
                raw.SparseCrossHashed(**parts, num_buckets=1000, strong_hash=strong, salt=[1, 2])
                for strong in (False, True)
            ),
        ]

    check(cross, SENTENCES, random.integers(-2, 3, (8, 2)))


def test_ragged_tensors(check):
    def rearrange(x, lengths):
        inner = tf.RaggedTensor.from_row_lengths(x, lengths)
        nested = tf.RaggedTensor.from_value_rowids(inner[:, :, 0], [0, 0, 2, 2], 4)
        return [
            inner.to_tensor(),
            inner.to_tensor([1.0, 2.0]),
            inner.to_tensor(5.0, shape=[6, 2, 2]),
            inner.to_tensor(shape=[2, None, None]),
            nested.to_tensor(-1.0),
            nested.to_sparse(),
            tf.gather(nested, [2, 2, 1, 0]),
            tf.gather(inner, [[3, 0], [1, 2]]),
            tf.ragged.range(lengths),
            tf.ragged.range(x[:, 0], 2.0, 0.75),
            tf.reduce_mean(inner, 1),
            inner[:, :2],
        ]

    check(rearrange, floats(6, 2), np.int64([2, 0, 3, 1]), empty=False)


# ---- Examples ----


def example(**features):
    def feature(values):
        if values is None:
            return tf.train.Feature()
        kind = (
            "bytes"
            if isinstance(values[0], bytes)
            else "float"
            if isinstance(values[0], float)
            else "int64"
        )
        return tf.train.Feature(**{f"{kind}_list": {"value": values}})

    message = tf.train.Features(feature={name: feature(each) for name, each in features.items()})
    return tf.train.Example(features=message).SerializeToString()


io = tf.io
SPEC = {
    "size": io.FixedLenFeature([], tf.float32),
    "box": io.FixedLenFeature([2, 2], tf.int64, [[1, 2], [3, 4]]),
    "name": io.FixedLenFeature([1], tf.string, ["none"]),
    "tags": io.VarLenFeature(tf.string),
    "ids": io.VarLenFeature(tf.int64),
    "pairs": io.FixedLenSequenceFeature([2], tf.float32, True, -1.0),
}
UNPACKED_IDS = b"\n\x11\n\x0f\n\x03ids\x12\x08\x1a\x06\x08\x05\x08\x06\x08\x07"
EXAMPLES = texts(
    example(size=[1.5], box=[-1, 2**40, 0, 7], tags=[b"a", b"", b"\0"], pairs=[1.0, 2.0, 3.0, 4.0]),
    example(size=[2.5], name=[b"n"], ids=[-(2**63), 3], other=[1], box=None, tags=None),
    example(size=[0.5], ids=[1]) + example(size=[9.0], pairs=[5.0, 6.0]),
    example(size=[3.5]) + UNPACKED_IDS,
)


def test_examples(check):
    ragged = {"more": io.RaggedFeature(tf.int64, "other", row_splits_dtype=tf.int32)}
    check(lambda x: io.parse_example(x, SPEC | ragged), EXAMPLES)
    check(lambda x: io.parse_example(x, {name: SPEC[name] for name in ("size", "box")}), EXAMPLES)
    common = {
        "sparse_keys": ["tags", "ids"],
        "sparse_types": [tf.string, tf.int64],
        "dense_keys": ["size"],
        "dense_defaults": [np.float32(0)],
        "dense_shapes": [[]],
    }
    check(
        lambda x: [
            [io.parse_single_example(x[i], SPEC | ragged) for i in range(2)],
            raw.ParseExample(serialized=x, names=tf.constant([], tf.string), **common),
            raw.ParseSingleExample(serialized=x[0], num_sparse=2, **common),
        ],
        EXAMPLES,
        empty=False,
    )


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (example(ids=[1]), "input 'x0': feature 'size' of example 1: it is missing"),
        (example(size=[1.0, 2.0]), "feature 'size' of example 1: it has 2 values; expected 1"),
        (example(size=[1.0], ids=[1.0]), "feature 'ids' of example 1: it has type float32"),
        (example(size=[1.0], pairs=[1.0]), "(?i)reshape"),
        (example(name=[b"cut short"])[:-3], "string 1 is not a serialized tf.train.Example"),
    ],
)
def test_bad_examples(load, bad, message):
    ours, theirs = load(lambda x: io.parse_example(x, SPEC), EXAMPLES)
    with pytest.raises(tf.errors.InvalidArgumentError):
        theirs(texts(EXAMPLES[0], bad))
    with pytest.raises(kiln.KilnError, match=message):
        ours(texts(EXAMPLES[0], bad))
