"""Old forms of operators, and those that the importer spells out, against ONNX Runtime."""

import numpy as np
import pytest

import oracle
from onnx_text import function, parse, random_inputs

IMAGE = "(float[n,4,5,6] x) => (y)"
RNG = np.random.default_rng(0)


def positive(*shape):
    return RNG.uniform(0.5, 2, shape).astype(np.float32)


def compare(model):
    return oracle.compare(model, *(random_inputs(model, size) for size in (3, 1)), tolerance=1e-5)


OLD_FORMS = [
    (7, "y = Softmax(x)"),
    (11, "y = Softmax<axis=-2>(x)"),
    (12, "y = LogSoftmax<axis=3>(x)"),
    (9, "y = Hardmax<axis=2>(x)"),
    (9, "p = GlobalMaxPool(x) y = Softmax(p)"),
    (7, "y = Clip<min=-0.5>(x)"),
    (10, "y = Clip<max=0.25>(x)"),
    (7, "y = Pad<pads=[0,0,1,2,0,1,0,3], value=1.5>(x)"),
    (10, 'y = Pad<pads=[0,0,1,2,0,0,2,1], mode="reflect">(x)'),
    (9, "y = Slice<starts=[1,-4], ends=[100,-1], axes=[1,3]>(x)"),
    (9, "y = Slice<starts=[0,1], ends=[1,3]>(x)"),
    (7, "a, y = Split<axis=3, split=[2,4]>(x)"),
    (11, "a, y, b = Split<axis=-1>(x)"),
    (13, "a, y = Split<axis=1>(x)"),
    (11, "u = Unsqueeze<axes=[0,-1]>(x) y = Squeeze<axes=[0]>(u)"),
    (9, "y, i = TopK<k=2, axis=2>(x)"),
    (7, "y = Upsample<scales=[1.0,1.0,2.0,3.0]>(x)"),
    (7, 'y = Upsample<scales=[1.0,1.0,2.0,1.5], mode="linear">(x)'),
    (9, "s = Constant<value=float[4]{1,1,1.5,2.5}>() y = Upsample(x, s)"),
    (10, "s = Constant<value=float[4]{1,1,1.5,2}>() y = Resize(x, s)"),
    (10, "s = Constant<value=float[4]{1,1,0.6,1.5}>() y = Resize(x, s)"),
    (10, 's = Constant<value=float[4]{1,1,0.6,2}>() y = Resize<mode="linear">(x, s)'),
    (11, "e = Constant<value=float[0]{}>() s = Shape(x) y = Resize(x, e, e, s)"),
    (
        19,
        """y = AveragePool<kernel_shape=[2,2], dilations=[2,2], strides=[2,2], ceil_mode=1,
                           count_include_pad=1>(x)""",
    ),
    (
        11,
        """r = Constant<value=float[1,4]{0.5,1,4,3}>() i = Constant<value=int64[1]{0}>()
           y = RoiAlign<output_height=2>(x, r, i)""",
    ),
    (7, "y, mask = Dropout<ratio=0.3>(x)"),
    (12, "d, mask = Dropout(x) y = Where(mask, d, x)"),
    (8, "y = Sum(x, x, x)"),
    (8, "r = Relu(x) y = Mean(x, r, x)"),
    (9, "y = MeanVarianceNormalization<axes=[2,3]>(x)"),
    (9, "i = ArgMax<axis=3>(x) u = ReduceMin<axes=[3]>(x) y = Scatter<axis=3>(x, i, u)"),
    (
        16,
        """s = Constant<value_ints=[0,5,12,2]>() g = Reshape(x, s)
           y = GridSample<mode="bicubic">(x, g)""",
    ),
    *(
        (11, f"a = Abs(x) y = Reduce{kind}<axes=[1,-1], keepdims=0>(a)")
        for kind in [
            "L1",
            "L2",
            "LogSum",
            "LogSumExp",
            "Max",
            "Mean",
            "Min",
            "Prod",
            "Sum",
            "SumSquare",
        ]
    ),
]


@pytest.mark.parametrize(("opset", "body"), OLD_FORMS)
def test_old_form(opset, body):
    compare(parse(opset, f"{IMAGE} {{ {body} }}"))


@pytest.mark.parametrize(
    ("opset", "attributes", "shape"),
    [(7, "spatial=1", [4]), (7, "spatial=0", [4, 5, 6]), (15, "momentum=0.5", [4])],
)
def test_batch_normalization(opset, attributes, shape):
    text = f"{IMAGE} {{ y = BatchNormalization<{attributes}>(x, s, b, m, v) }}"
    compare(parse(opset, text, **{name: positive(*shape) for name in "sbmv"}))


def test_group_normalization_with_a_scale_per_group():
    text = f"{IMAGE} {{ y = GroupNormalization<num_groups=2>(x, s, b) }}"
    scale, bias = positive(2), positive(2)
    old = parse(18, text, s=scale, b=bias)
    new = parse(21, text, s=scale.repeat(2), b=bias.repeat(2))
    inputs = random_inputs(old)
    oracle.check_outputs(oracle.load(old).run(inputs), oracle.reference(new)(inputs), 1e-5)


@pytest.mark.parametrize("c", [(), (1,), (5,), (1, 5), (4, 1), (4, 5)])
@pytest.mark.parametrize("attributes", ["transB=1", "transA=1, beta=0.5", "alpha=2.0, beta=0.0"])
def test_gemm(attributes, c):
    text = f"(float[4,4] a) => (y) {{ y = Gemm<{attributes}>(a, b, c) }}"
    b = positive(5, 4) if "transB" in attributes else positive(4, 5)
    compare(parse(13, text, b=b, c=positive(*c)))


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhid,bhjd->bhij", ["n,2,t,4", "n,2,5,4"]),
        ("bchw,ck->bkhw", ["n,4,t,5", "4,6"]),
        ("bhwc,hkc->bhwk", ["n,2,5,4", "2,6,4"]),
        ("...d,de->...e", ["n,t,4", "4,5"]),
        ("...ij,...jk", ["n,1,2,4", "n,5,4,6"]),
        ("abcd,dcb->a", ["n,2,4,5", "5,4,2"]),
        ("i,j->ji", ["n", "4"]),
        ("ij,ij->ij", ["n,4", "n,4"]),
        ("ab,bc,cd->da", ["n,2", "2,4", "4,5"]),
        ("ba", ["n,4"]),
        ("iji->j", ["n,4,n"]),
        (" i j -> ", ["n,4"]),
    ],
)
def test_einsum(equation, shapes):
    inputs = ", ".join(f"float[{shape}] x{i}" for i, shape in enumerate(shapes))
    names = ", ".join(f"x{i}" for i in range(len(shapes)))
    compare(parse(12, f'({inputs}) => (y) {{ y = Einsum<equation="{equation}">({names}) }}'))


@pytest.mark.parametrize(
    ("shapes", "call"),
    [
        (["n,4,t,8"] * 3, "(q, k, v)"),
        (["n,4,t,8"] * 3, "<is_causal=1, scale=0.3>(q, k, v)"),
        (["n,4,t,8"] * 3, "(q, k, v, bias)"),
        (["n,4,t,8", "n,2,t,8", "n,2,t,6"], "(q, k, v, allowed)"),
        (["n,t,32"] * 3, "<q_num_heads=4, kv_num_heads=4>(q, k, v, allowed)"),
    ],
)
def test_attention_is_fused(shapes, call):
    inputs = ", ".join(f"float[{shape}] {name}" for name, shape in zip("qkv", shapes, strict=True))
    text = f"({inputs}, float[t,t] bias, bool[n,1,t,t] allowed) => (y) {{ y = Attention{call} }}"
    assert "Attention" in [layer.op for layer in compare(parse(23, text))]


@pytest.mark.parametrize("attributes", ["interleaved=0", "interleaved=1, rotary_embedding_dim=8"])
def test_rotary_embedding_at_any_length(attributes):
    text = f"""(float[n,2,t,8] x, float[n,t,4] c, float[n,t,4] s) => (y) {{
        y = RotaryEmbedding<{attributes}>(x, c, s) }}"""
    compare(parse(23, text))


@pytest.mark.parametrize(
    "body",
    [
        "s = SplitToSequence<axis=1, keepdims=0>(x) y = SequenceAt(s, one)",
        "s = SplitToSequence<axis=2>(x, two) y = SequenceAt(s, last)",
        "s = SplitToSequence<axis=-1>(x, parts) y = SequenceAt(s, one)",
        "r = Relu(x) s = SequenceConstruct(x, r) y = ConcatFromSequence<axis=-1, new_axis=1>(s)",
        """e = SequenceEmpty() a = SequenceInsert(e, x) r = Relu(x) b = SequenceInsert(a, r, last)
           c = SequenceInsert(b, r) d = SequenceErase(c, one) y = ConcatFromSequence<axis=0>(d)""",
        "s = SplitToSequence<axis=3>(x, two) y = SequenceLength(s)",
    ],
)
def test_sequences(body):
    numbers = {"one": 1, "two": 2, "last": -1, "parts": [2, 4]}
    compare(parse(18, f"{IMAGE} {{ {body} }}", **{k: np.array(v) for k, v in numbers.items()}))


@pytest.mark.parametrize("size", [1, 2])
def test_if_on_a_fixed_size_takes_its_branch(size):
    text = f"""(float[n,{size}] x) => (y) {{
        s = Shape(x) d = Gather(s, one) c = Equal(d, one)
        y = If(c) <then_branch = a () => (t) {{ t = Squeeze(x, one) }},
                   else_branch = b () => (e) {{ e = Identity(x) }}> }}"""
    x = positive(3, size)
    y = oracle.load(parse(13, text, one=np.array([1]))).run({"x": x})["y"]
    np.testing.assert_array_equal(y, x[:, 0] if size == 1 else x, strict=True)


def test_functions_pass_attributes_defaults_and_optional_inputs():
    text = f"{IMAGE} {{ a = local.Outer<slope=0.5>(x) y = local.Outer(a) }}"
    text += function(
        "Outer <slope: float = 0.25> (x) => (y) { y = local.Inner<a: float = @slope>(x) }"
    )
    text += function(
        "Inner <a> (x, low) => (y) { t = LeakyRelu<alpha: float = @a>(x) y = Clip(t, low) }"
    )
    layers = compare(parse(18, text))
    assert "a/y/t" in [source for layer in layers for source in layer.sources]


@pytest.mark.parametrize(
    ("opset", "node"),
    [
        (13, "y, a, c, d, e = BatchNormalization"),
        (15, "y, a, c = BatchNormalization<training_mode=1>"),
    ],
)
def test_batch_normalization_by_the_batchs_own_statistics(opset, node):
    text = f"{IMAGE} {{ {node}(x, s, b, m, v) }}"
    compare(parse(opset, text, **{name: positive(4) for name in "sbmv"}))
