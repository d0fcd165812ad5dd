"""The kinds of entry in the catalog, and how each becomes a model file."""

import shutil
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download

# PyTorch has taken these out of torch.jit, but still has them.
from torch.jit._freeze import freeze
from torch.jit._script import script
from torch.jit._trace import trace

from . import Arrays
from .inputs import Inputs


@dataclass(frozen=True)
class Published:
    """An ONNX file on Hugging Face."""

    repository: str
    inputs: Inputs
    origins: tuple[str, ...] = ("published",)

    def write(self, origin: str, path: Path) -> None:
        if origin not in self.origins:
            raise ValueError(f"{self.repository} comes only as {self.origins}, not {origin!r}")
        shutil.copyfile(hf_hub_download(self.repository, "onnx/model.onnx"), path)


@dataclass(frozen=True)
class Exported:
    """A PyTorch network. Unless it is `trained`, it gets seeded random weights.

    `origins` are its ONNX files; any key of WRITERS can be asked for.
    """

    network: Callable[[], torch.nn.Module]
    inputs: Inputs
    outputs: tuple[str, ...] = ("logits",)
    trained: bool = False
    origins: tuple[str, ...] = ("torchscript", "dynamo")
    fixed_length: tuple[str, ...] = ()  # inputs whose only free axis is the batch

    def write(self, origin: str, path: Path) -> None:
        # A batch of 1 would be taken for a constant.
        example = self.inputs.samples()[1]
        torch.manual_seed(0)
        module = _Positional(self.network(), list(example), self.outputs).eval()
        if not self.trained:
            _randomize(module)
            _calibrate(module, self.inputs.calibration())
        with warnings.catch_warnings(action="ignore"):
            WRITERS[origin](self, module, example, path)


def _write_onnx(
    entry: Exported, module: torch.nn.Module, example: Arrays, path: Path, *, dynamo: bool
) -> None:
    axes = {
        name: {0: "batch"} if name in entry.fixed_length else entry.inputs.free_axes
        for name in example
    }
    options: dict[str, Any]
    if dynamo:
        options = {"external_data": False, "dynamic_shapes": (tuple(axes.values()),)}
    else:
        batches = {name: {0: "batch"} for name in entry.outputs}
        options = {"opset_version": 17, "dynamic_axes": axes | batches}
    torch.onnx.export(
        module,
        _tensors(example),
        path,
        input_names=list(example),
        output_names=list(entry.outputs),
        verbose=False,
        dynamo=dynamo,
        **options,
    )


def _export(entry: Exported, module: torch.nn.Module, example: Arrays) -> Any:
    axes = dict.fromkeys(entry.inputs.free_axes, torch.export.Dim.DYNAMIC)
    return torch.export.export(module, _tensors(example), dynamic_shapes=((axes,) * len(example),))


def _write_pt2(entry: Exported, module: torch.nn.Module, example: Arrays, path: Path) -> None:
    torch.export.save(_export(entry, module, example), path)


def _write_traced(
    entry: Exported, module: torch.nn.Module, example: Arrays, path: Path, *, frozen: bool
) -> None:
    traced = trace(module, _tensors(example), check_trace=False)  # type: ignore[no-untyped-call]
    (freeze(traced) if frozen else traced).save(path)


def _write_scripted(entry: Exported, module: torch.nn.Module, example: Arrays, path: Path) -> None:
    """PyTorch can script the networks of torchvision and timm, but not those of transformers."""
    script(module.net).save(path)


def _write_openvino(
    entry: Exported, module: torch.nn.Module, example: Arrays, path: Path, *, compress: bool
) -> None:
    import openvino  # only these files need it

    free = entry.inputs.free_axes
    shapes = [
        [-1 if axis in free else size for axis, size in enumerate(array.shape)]
        for array in example.values()
    ]
    model = openvino.convert_model(_export(entry, module, example), input=shapes)
    for port, name in zip(model.inputs + model.outputs, [*example, *entry.outputs], strict=True):
        port.get_tensor().set_names({name})
    openvino.save_model(model, path, compress_to_fp16=compress)


WRITERS: dict[str, Callable[[Exported, torch.nn.Module, Arrays, Path], None]] = {
    "torchscript": partial(_write_onnx, dynamo=False),
    "dynamo": partial(_write_onnx, dynamo=True),
    "pt2": _write_pt2,
    "traced": partial(_write_traced, frozen=False),
    "frozen": partial(_write_traced, frozen=True),
    "scripted": _write_scripted,
    "openvino": partial(_write_openvino, compress=True),
    "openvino-f32": partial(_write_openvino, compress=False),
}


class _Positional(torch.nn.Module):
    """Gives a network the plain tensors in and out that an exporter needs."""

    def __init__(self, net: torch.nn.Module, inputs: list[str], outputs: tuple[str, ...]) -> None:
        super().__init__()
        self.net, self.inputs, self.outputs = net, inputs, outputs

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        named = dict(zip(self.inputs[1:], tensors[1:], strict=True))
        result = self.net(tensors[0], **named)
        if isinstance(result, Mapping):
            return tuple(result[name] for name in self.outputs)
        return (result,)


def _tensors(arrays: Arrays) -> tuple[torch.Tensor, ...]:
    return tuple(map(torch.from_numpy, arrays.values()))


@torch.no_grad()
def _randomize(module: torch.nn.Module) -> None:
    """Fresh networks have zero biases, unit scales and flat attention, which would hide faults."""
    for layer in module.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.weight.normal_(0, layer.in_features**-0.5)
    for name, parameter in module.named_parameters():
        if parameter.min() == parameter.max():
            parameter.normal_(0, 0.1) if name.endswith("bias") else parameter.uniform_(0.5, 1.0)


@torch.no_grad()
def _calibrate(module: torch.nn.Module, inputs: Arrays) -> None:
    """Sets BatchNorm statistics from real inputs, so that activations neither fade nor blow up."""
    norms = [layer for layer in module.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1.0
        norm.train()
    if norms:
        module(*_tensors(inputs))
    module.eval()
