"""Spectra against NumPy and ONNX Runtime, and what random operators promise."""

import numpy as np
import pytest

import kiln
import oracle
from onnx_text import parse, random_inputs
from zoo.agreement import relative_error


@pytest.mark.parametrize("lines", [2, 37])
@pytest.mark.parametrize("length", [1, 2, 12, 49, 67, 256, 400])
@pytest.mark.parametrize("kind", ["fft", "ifft", "rfft", "irfft"])
def test_dft(kind, length, lines):
    parts = 1 if kind == "rfft" else 2
    attributes = f"inverse={int(kind[0] == 'i')}, onesided={int('r' in kind)}"
    text = f"(float[{lines},50,3,{parts}] x) => (y) {{ y = DFT<{attributes}>(x, n, axis) }}"
    model = parse(20, text, n=np.array(length), axis=np.array(1))
    inputs = random_inputs(model)
    want = getattr(np.fft, kind)(inputs["x"].astype(float) @ [1, 1j][:parts], length, axis=1)
    want = np.stack([want] if kind == "irfft" else [want.real, want.imag], -1)
    for isa in (None, "portable"):
        got, (layer,) = oracle.load(model, max_isa=isa).profile(inputs)
        assert got["y"].shape == want.shape
        assert relative_error(got["y"], want) < 1e-6
        assert layer.kernel == ("fft" if lines > 2 and length != 67 else "reference")


def test_mel_spectrogram():
    text = """(float[n,2000,1] x) => (y) {
        window = HannWindow(size)  spectra = STFT(x, hop, window)
        power = ReduceSumSquare<axes=[-1], keepdims=0>(spectra)
        mel = MelWeightMatrix(bands, size, rate, low, high)  y = MatMul(power, mel) }"""
    whole = {"size": 400, "hop": 160, "bands": 40, "rate": 16000}
    constants = {name: np.array(number) for name, number in whole.items()}
    model = parse(17, text, **constants, low=np.float32(20), high=np.float32(7600))
    assert "fft" in {layer.kernel for layer in oracle.compare(model, random_inputs(model))}
    assert oracle.load(model).signature.batch_dependence is None


def test_a_real_signal_may_lack_its_last_axis():
    text = "(float[n,200] x) => (y) { window = HannWindow(size)  y = STFT(x, hop, window) }"
    model = parse(17, text, size=np.array(20), hop=np.array(5))
    oracle.compare(model, random_inputs(model))


def draw(body, x, opset=22):
    model = oracle.load(parse(opset, f"(float[m,n] x) => (y) {{ {body} }}"))
    return model.run({"x": np.float32(x)})["y"]


ZEROS = np.zeros((200, 200))
YES = "t = Constant<value = bool {1}>() r = Constant<value = float {0.2}>()"


@pytest.mark.parametrize(
    ("body", "x", "mean", "deviation"),
    [
        ("y = RandomNormalLike<mean=3.0, scale=2.0>(x)", ZEROS, 3, 2),
        ("y = RandomNormal<shape=[40000], dtype=11>()", ZEROS, 0, 1),
        ("y = RandomUniformLike<low=1.0, high=4.0>(x)", ZEROS, 2.5, 0.75**0.5),
        ("y = RandomUniform<shape=[40000], seed=1.0>()", ZEROS, 0.5, 12**-0.5),
        ("a = RandomNormalLike(x) b = RandomNormalLike(x) y = Sub(a, b)", ZEROS, 0, 2**0.5),
        ("y = Bernoulli<seed=2.0>(x)", ZEROS + 0.1, 0.1, 0.3),
        (f"{YES} y = Dropout(x, r, t)", ZEROS + 1, 1, 0.5),
        ("y = Multinomial<sample_size=40000>(x)", [[0, -np.inf, np.log(4), -np.inf]], 1.6, 0.8),
    ],
)
def test_distributions(body, x, mean, deviation):
    y = draw(body, x)
    assert y.mean() == pytest.approx(mean, abs=5 * deviation / 200)
    assert y.std() == pytest.approx(deviation, rel=0.03)
    assert np.array_equal(y, draw(body, x)) == ("seed" in body)


@pytest.mark.parametrize("size", [4, 40000])
@pytest.mark.parametrize("noise", ["RandomNormal<shape=[{}]>()", "RandomUniformLike(x)"])
def test_noise_without_a_seed_is_new_in_each_run(noise, size):
    body = f"n = {noise.format(size)} y = Neg(n)"
    model = oracle.load(parse(22, f"(float[{size}] x) => (y) {{ {body} }}"))
    draws = {model.run({"x": np.zeros(size, np.float32)})["y"].tobytes() for _ in range(5)}
    assert len(draws) == 5


def test_noise_follows_the_seed_and_the_input():
    body = "y = RandomNormalLike<seed={}.0>(x)"
    draws = [draw(body.format(seed), ZEROS + x).ravel() for seed, x in [(1, 0), (2, 0), (1, 1)]]
    assert np.abs(np.corrcoef(draws) - np.eye(3)).max() < 0.03


def test_each_iteration_draws_anew():
    body = (
        "b (int64 i, bool go) => (more, u) { more = Identity(go) u = RandomUniform<shape=[1]>() }"
    )
    y = draw(f'count = Constant<value = int64 {{50}}>() y = Loop(count, "") <body = {body}>', ZEROS)
    assert len(set(y.flat)) == 50


def test_a_transform_needs_complex_parts():
    with pytest.raises(kiln.KilnError, match="and then one of size 1 or 2"):
        oracle.load(parse(20, "(float[4,3] x) => (y) { y = DFT(x) }"))
