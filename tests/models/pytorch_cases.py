"""Small PyTorch programs, and the forms that PyTorch saves them in."""

import math
import warnings
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.jit import optimized_execution
from torch.jit._freeze import freeze
from torch.jit._script import script
from torch.jit._serialization import load
from torch.jit._trace import trace
from torch.utils._pytree import _register_namedtuple, tree_leaves

TORCHSCRIPT = ("traced", "scripted", "frozen")
EXPORTED = ("exported", "core")
CASES = {}
attend = F.scaled_dot_product_attention


@dataclass
class Case:
    """The first axis of each input is free, unless the case is `fixed` and exported."""

    make: object
    inputs: tuple
    forms: tuple
    fixed: bool

    def arrays(self, batch):
        torch.manual_seed(batch)
        return tuple(each(batch) if callable(each) else torch.randn(batch, *each)
                     for each in self.inputs)  # fmt: skip

    def save(self, form, path):
        """Returns pairs of inputs and of the outputs that PyTorch computes from them."""
        torch.manual_seed(0)
        module = self.make().eval()
        for buffer in module.buffers():
            if buffer.is_floating_point():
                buffer.uniform_(0.5, 1.5)
        # From 3 rows, export would tie the program to those batches whose half is 1.
        rows = 4 if form in EXPORTED and not self.fixed else 3
        save(module, self.arrays(rows), form, path, fixed=self.fixed)
        if form in ("scripted", "frozen"):  # scripting changes some types, freezing some aliases
            with warnings.catch_warnings(action="ignore"), optimized_execution(False):
                return self.runs(load(path), [3, 2, 5])
        return self.runs(module, [3] if self.fixed and form in EXPORTED else [3, 2, 5])

    def runs(self, module, batches):
        runs = [self.arrays(batch) for batch in batches]
        return [(numpy(inputs), run(module, inputs)) for inputs in runs]


def numpy(values):
    return [torch.as_tensor(leaf).numpy() for leaf in tree_leaves(values) if leaf is not None]


@torch.no_grad()
def run(module, inputs):
    return numpy(module(*(tensor.clone() for tensor in inputs)))


@torch.no_grad()
def save(module, example, form, path, fixed=False):
    with warnings.catch_warnings(action="ignore"):
        if form in EXPORTED:
            free = None if fixed else tuple({0: torch.export.Dim.AUTO} for _ in example)
            program = torch.export.export(module, example, dynamic_shapes=free)
            torch.export.save(program.run_decompositions() if form == "core" else program, path)
        elif form == "traced":
            trace(module, example, check_trace=False, strict=False).save(path)
        else:
            (freeze(script(module)) if form == "frozen" else script(module)).save(path)


class One(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Two(One):
    def forward(self, x, y):
        return self.function(x, y)


class Each(nn.Module):
    def __init__(self, *layers):
        super().__init__()
        self.layers = nn.ModuleList(layers)

    def forward(self, x):
        return [layer(x) for layer in self.layers]


def case(*inputs, forms=TORCHSCRIPT + EXPORTED, fixed=False):
    """For a module's class, a function that makes a module, or a function of tensors."""

    def register(item):
        arguments = 0 if isinstance(item, type) else item.__code__.co_argcount
        make = (lambda: (One, Two)[arguments - 1](item)) if arguments else item
        CASES[item.__name__.lower()] = Case(make, inputs, forms, fixed)
        return item

    return register


def integers(*shape, low=0, high=5):
    return lambda batch: torch.randint(low, high, (batch, *shape))


# ---- Elementwise ----


@case((4, 5))
def unary(x):
    p, u = x.abs() + 1, x.tanh() * 0.9
    return (
        (-x, x.sign(), x.ceil(), x.floor(), (x * 3).round(), (x * 3).trunc(), x.frac(), x.square()),
        (u.acos(), p.acosh(), u.asin(), x.asinh(), x.atan(), u.atanh(), x.cos(), x.cosh()),
        (x.erf(), x.erfc(), x.exp(), x.exp2(), x.expm1(), p.log(), p.log1p(), p.log2(), p.log10()),
        (p.reciprocal(), p.rsqrt(), x.sin(), x.sinh(), p.sqrt(), u.tan(), x.sigmoid().logit()),
        (x.log().isnan(), (1 / x.relu()).isinf(), x.log().isfinite(), x.log().nan_to_num(2.0)),
    )


@case((4, 5), (1, 5))
def binary(x, y):
    return (
        (torch.add(x, y, alpha=2), torch.sub(x, y, alpha=0.5), 1 - x, 2 / y, x * y, x / y, 2**x),
        (x // y, x % y, x.fmod(y), x.div(y, rounding_mode="trunc"), x**2, x.atan2(y)),
        (torch.max(x, y), torch.minimum(x, y), x == y, x != 0, x < y, x <= 0.5, x > y, x >= 0),
        (x.addcmul(x, y, value=2), x.addcdiv(x, y), x.lerp(y, 0.3), torch.where(x > 0, x, y)),
        (x.masked_fill(y > 0, -1.0), x.clamp(-0.5, 0.5), x.clamp(max=0.1), x.clamp(min=y)),
        ((x > 0) & (y > 0), (x > 0) | (y > 0), ~(x > 0), torch.logical_xor(x > 0, y > 0)),
    )


@case(integers(6, low=-7, high=8), (6,))
def promotion(x, y):
    small, byte = x.to(torch.int8), x.abs().to(torch.uint8)
    return (
        (x + y, x / 2, x // 3, x % -3, x * 0.5, x.div(2, rounding_mode="trunc"), x.fmod(3)),
        (small + byte, small + x.sum(), y * y.double().sum(), x.int() * y.double().sum()),
        (x.sin(), (x > 0).sum(1), (x > 0) + (y > 0), (x > 0) * 2, x > 0.5, x & 3, x**2),
        (torch.cat([x, y]), torch.where(x > 0, x, y), small.cumsum(1), y.long(), y.type_as(small)),
    )


@case((4, 6))
def activations():
    names = "ReLU ReLU6 Hardtanh Sigmoid SiLU Mish SELU CELU ELU Hardswish Hardsigmoid LeakyReLU"
    names += " GELU Softplus LogSigmoid Hardshrink Softshrink Tanhshrink Softsign GLU Dropout"
    plain = (getattr(nn, name)() for name in names.split())
    return Each(*plain, nn.GELU("tanh"), nn.PReLU(4), nn.Softplus(2.0, 1.0), nn.Threshold(0.1, 3.0),
                nn.Softmax(1), nn.LogSoftmax(-1), nn.Softmin(2))  # fmt: skip


@case((4, 5))
def reductions(x):
    return (
        (x.sum(), x.sum(1), x.mean((0, 2), keepdim=True), x.prod(2), x.amax((1, 2)), x.amin(1)),
        (x.max(), x.max(1), x.min(2, keepdim=True), x.argmax(), x.argmin(1), x.logsumexp(1)),
        ((x > 1).any(1), (x > -1).all(), x.var(), x.var(1, unbiased=False), x.std((0, 1))),
        (torch.var_mean(x, 2, keepdim=True), x.norm(p=2, dim=1), x.norm(p=3, dim=2)),
        (F.normalize(x), F.cosine_similarity(x, x[:, :1]), torch.linalg.vector_norm(x, 1)),
        (x.cumsum(1), x.cumprod(2), x.topk(2), x.sort(1), x.argsort(2, True), x.diff()),
    )


# ---- Shapes and indices ----


@case((4, 6))
def shapes(x):
    n = x.size(0)
    return (
        (x.view(n, -1), x.reshape(n * 2, 12), x.flatten(1), x.flatten(), x.unflatten(2, (2, 3))),
        (x[:, :1].squeeze(1), x.squeeze(2), x[:, None], x.transpose(0, 2), x.permute(2, 0, 1)),
        (x.movedim(0, 2), x.mT, x[0].t(), x[1:, ::2, -4:-1], x[:, -1], x.narrow(2, 1, 3)),
        (x.unbind(1), x.split(4, 2), x.split([1, 3], 1), x.chunk(3, 1), x.tensor_split(4, 2)),
        (x.unfold(2, 3, 2), x[:, :1].expand(-1, 3, -1), x[:1].expand_as(x), x.repeat(2, 1, 1, 2)),
        (torch.cat([x, x + 1], 1), torch.stack([x, -x], -1), x.repeat_interleave(2, 1)),
        (x.flip(1, 2), x.roll(2, 2), x.roll((1, -1), (1, 2)), x.tril(), x.triu(1), x.tile((2,))),
        (F.pad(x, (1, 2, 0, 1), value=3.0), F.pad(x, (2, 1), "reflect"), F.pad(x, (-1, 1))),
        (F.pad(x, (1, 2), "replicate"), F.pad(x, (1, 2), "circular")),
        torch.meshgrid(x[0, 0], x[0, :, 0], indexing="ij"),
    )


@case((4, 6))
def creation(x):
    n = x.size(0)
    return (
        (torch.zeros(n, 2), torch.ones(n, dtype=torch.int32), torch.full((n, 2), 3)),
        (torch.zeros_like(x), torch.full_like(x, 2), x.new_ones((n, 1)), x.new_full((2,), 1.5)),
        (torch.arange(n), torch.arange(1, 9, 2), torch.arange(0, 1, 0.25), torch.linspace(0, 1, 5)),
        (torch.eye(3) + x[0, 0, 0], torch.tensor([[1.0, 2.0]]) * x[0, 0, 0], x.to("cpu").double()),
        (x.contiguous(), x.detach().clone(), x / math.sqrt(x.size(-1)), x * n, x[: n // 2]),
    )


@case((5, 5), integers(2), fixed=True)
def indexing(x, y):
    rows, spread = torch.arange(x.size(0))[:, None], y[:, :, None].expand(-1, -1, 5)
    return (
        (x[:, y[0]], x[rows, y], x[rows, :, y], x[:, y, y], x[x > 0], x[x[:, :, 0] > 0]),
        (x.gather(1, spread), x.index_select(2, y[0]), x.take_along_dim(y[:, :, None], 1)),
        (x.scatter(1, spread, 2.0), x.scatter_add(1, spread, x), x.index_fill(1, y[0], 1.0)),
        (x.index_add(1, y[0], x[:, :2]), x.masked_select(x > 0), (x > 1).nonzero()),
        (F.one_hot(y, 5), x.index_put((rows, y), x[:, :2], True), F.embedding(y, x[0])),
    )


@case((4, 6))
def writes(x):
    y = x * 2
    early, flat = y[:, 1], y.view(-1)
    y[:, 1:3] += 1
    y[:, 0] = 5.0
    y[:, :, ::2] *= x[:, :, :3]
    y.transpose(1, 2)[:, -1].relu_()
    y.chunk(2, 2)[1].tanh_()
    y[y < -1] = 0.0
    y.flatten(1)[:, 7].zero_()
    z = x.clone()
    alias = z.detach()
    z[:, torch.tensor([0, 2])] = x[:, 1:3]
    z.masked_fill_(z > 1, 1.0).mul_(3).clamp_(min=-2.0)
    z.unsqueeze_(1)
    return y, early, flat, z, alias, x


# ---- Layers ----


@case((4, 9, 8))
def convolutions():
    return Each(
        nn.Conv2d(4, 6, 3, 2, 1),
        nn.Conv2d(4, 4, (3, 2), dilation=2, groups=2, bias=False),
        nn.Conv2d(4, 2, 4, padding="same"),
        nn.Conv2d(4, 2, 3, padding=1, padding_mode="reflect"),
        nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2),
        nn.Conv2d(4, 3, 3).to(memory_format=torch.channels_last),
        nn.Sequential(nn.Flatten(2), nn.Conv1d(4, 2, 5, 3), nn.ConvTranspose1d(2, 2, 3)),
        nn.Sequential(nn.Unflatten(1, (2, 2)), nn.Conv3d(2, 3, 2)),
    )


@case((4, 6, 5))
def normalizations():
    return Each(
        nn.BatchNorm2d(4),
        nn.BatchNorm2d(4, affine=False),
        nn.InstanceNorm2d(4),
        nn.GroupNorm(2, 4),
        nn.LayerNorm([6, 5]),
        nn.LayerNorm(5, elementwise_affine=False),
        nn.RMSNorm(5),
        nn.LocalResponseNorm(3),
    )


@case((4, 10, 8))
def pooling():
    return Each(
        nn.MaxPool2d(3, 2, 1),
        nn.MaxPool2d(3, 2, ceil_mode=True),
        nn.MaxPool2d(2, dilation=2),
        nn.AvgPool2d(3, 2, 1),
        nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False),
        nn.AvgPool2d(2, divisor_override=3),
        nn.AdaptiveAvgPool2d(1),
        nn.AdaptiveAvgPool2d((3, 5)),
        nn.AdaptiveMaxPool2d(3),
        nn.Sequential(nn.Flatten(2), nn.MaxPool1d(3), nn.AvgPool1d(2), nn.AdaptiveAvgPool1d(4)),
        nn.PixelShuffle(2),
        nn.PixelUnshuffle(2),
        nn.ChannelShuffle(2),
        nn.Sequential(nn.Unfold(3, 1, 1, 2), nn.Fold((10, 8), 3, 1, 1, 2)),
    )


@case((2, 7, 6))
def resizing(x):
    grid = x.permute(0, 2, 3, 1)
    return (
        (F.interpolate(x, scale_factor=2.0), F.interpolate(x, (9, 4))),
        (F.interpolate(x, scale_factor=1.5), F.interpolate(x, (9, 5), mode="nearest-exact")),
        F.interpolate(x, scale_factor=1.5, mode="bilinear"),
        F.interpolate(x, scale_factor=1.5, mode="bilinear", align_corners=True),
        F.interpolate(x, (1, 11), mode="bilinear"),
        F.interpolate(x, (10, 9), mode="bicubic"),
        F.interpolate(x, (3, 4), mode="bilinear", antialias=True),
        F.interpolate(x[:, 0], 9, mode="linear"),
        F.grid_sample(x, grid, align_corners=False),
        F.max_pool2d_with_indices(x, 2),
    )


@case((4, 4), (4, 4))
def products(x, y):
    return (
        (x @ y, x @ y[0, 0], x[0].mm(y[0]), x.bmm(y), torch.outer(x[0, 0], y[0, 0])),
        (torch.addmm(x[0, 0], x[0], y[0], beta=2, alpha=3), torch.baddbmm(x, x, y)),
        (torch.einsum("bij,bkj->bik", x, y), F.linear(x, y[0], y[1, 0])),
    )


@case((2, 5, 4), (2, 5, 4))
def attention(x, y):
    mask = (x[:, :1, :1, :1] + y[:, :1, :, :1].mT) > 0
    return (
        (attend(x, y, y), attend(x, y, x, is_causal=True), attend(x, y, y, mask, scale=0.3)),
        (attend(x[:, 0], y[:, 0], y[:, 1]), attend(x, y[:, :1], y[:, 1:], enable_gqa=True)),
    )


@case((5, 8))
class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, norm_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.decoder = nn.TransformerDecoderLayer(8, 2, 16, activation="gelu", batch_first=True)
        self.attention = nn.MultiheadAttention(8, 2, batch_first=True)

    def forward(self, x):
        padding = (x[:, :, 0] > 0) & (torch.arange(5) > 1)
        y = self.encoder(x, src_key_padding_mask=padding)
        return self.decoder(x, y), self.attention(y, y, y)


@case((5, 4), forms=(*TORCHSCRIPT, "exported"))
class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 3, 2, batch_first=True, bidirectional=True)
        self.gru = nn.GRU(4, 3, bias=False)
        self.rnn = nn.RNN(4, 3, nonlinearity="relu", batch_first=True)
        self.lstm_cell, self.gru_cell = nn.LSTMCell(4, 3), nn.GRUCell(4, 3)

    def forward(self, x):
        state = self.lstm_cell(x[:, 0])
        steps = self.lstm_cell(x[:, 1], state), self.gru_cell(x[:, 2], state[0])
        return self.lstm(x), self.gru(x.transpose(0, 1)), self.rnn(x), steps


@case(integers(4))
def embeddings():
    bags = (nn.EmbeddingBag(5, 3, mode=mode) for mode in ("sum", "mean", "max"))
    return Each(nn.Embedding(5, 3), *bags)


@case((4,))
class Storages(nn.Module):
    def __init__(self):
        super().__init__()
        shared = torch.randn(6, 8)
        views = [shared[2:, :4], shared.t()[1:5, 1:5], shared[3, ::2], shared[1, 4:].expand(4, 4)]
        self.views = nn.ParameterList(views)
        self.plain = shared[5, 4:]
        self.register_buffer("mask", torch.tensor([True, False, True, True]), persistent=False)

    def forward(self, x):
        return [x @ view for view in self.views], (x + self.plain) * self.mask


# ---- Programs ----


class Pair(NamedTuple):
    first: Tensor
    second: Tensor | None


_register_namedtuple(Pair, serialized_type_name="Pair")


class Total:
    def __init__(self, start: Tensor):
        self.value = start

    def add(self, x: Tensor):
        self.value = self.value + x


@case((6,), forms=("scripted", "frozen"))
def python(x):
    parts = [x[:, i] * i for i in range(1, 6, 2)]
    parts.insert(1, parts.pop())
    named = {f"part{i}": part for i, part in enumerate(parts[::-1])}
    del named["part1"]
    total, count = Total(x[:, 0]), 0
    while True:
        count += 1
        if count == 2:
            continue
        if count > len(parts):
            break
        total.add(parts[count - 1])
    if x.dim() != 2 or x.size(0) > 100:
        raise ValueError("expected a small matrix")
    assert x.size(1) == 6
    with torch.no_grad():
        pair = Pair(total.value, None)
    if pair.second is None and "part0" in named:
        named["scaled"] = pair.first * (max(x.shape) // 4 + min(count, 2) / 3)
    return pair, named


@case((4,), forms=("scripted", "frozen"))
def control_flow(x):
    if x.size(0) > 2:
        x = x + 1
    y, count = (x * 2, 1) if bool(x[0, 0] > 1) else (x.sin(), 2)
    for i in range(x.size(0)):
        y = y + x[i]
    while bool(y.abs().max() > 1):
        y = y / 2
        count += 1
    return y, y * count


@case((4,), forms=EXPORTED)
def higher_order(x):
    with torch.enable_grad():
        y = x + 1
    with torch.autocast("cpu", enabled=False):
        y = y * 2
    return torch.cond(x.sum() > 0, lambda a, b: (a + b, -a), lambda a, b: (a * b, -b), (x, y))
