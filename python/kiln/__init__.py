"""Kiln from Python: a thin binding over kiln.h.

    model = kiln.Model("model.onnx")
    logits = model.run({"pixel_values": pixels})["logits"]

KILN_LIBRARY names the libkiln.so to use. Any number of threads may run one model at once.
"""

import ctypes
import functools
import itertools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from . import _native, _tensors
from ._native import KilnError, decode, encode, library

__all__ = ["Context", "KilnError", "Layer", "Model", "Signature", "TensorInfo", "version"]

# A sequence is a list of arrays, and an absent optional is None.
Arrays = dict[str, Any]
Inputs = Mapping[str, ArrayLike | Sequence[ArrayLike] | None]


@dataclass(frozen=True)
class TensorInfo:
    """A free size in `shape` is its name, or None. `shape` is None if any rank will do."""

    name: str
    type: str | None = None
    shape: tuple[int | str | None, ...] | None = None
    optional: bool = False
    aliases: tuple[str, ...] = ()
    sequence: bool = False


@dataclass(frozen=True)
class Signature:
    """`batch_dependence` is None if the rows of a batch are proven independent, or says why not."""

    name: str
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    batch_dependence: str | None
    method: str | None = None

    @functools.cached_property
    def sequences(self) -> frozenset[str]:
        """The names of the inputs and outputs that are sequences."""
        return frozenset(info.name for info in self.inputs + self.outputs if info.sequence)

    @functools.cached_property
    def output_names(self) -> dict[str, str]:
        """Each output's own name, by all that it answers to."""
        names = {alias: info.name for info in reversed(self.outputs) for alias in info.aliases}
        return names | {info.name: info.name for info in self.outputs}


@dataclass(frozen=True)
class Layer:
    """One step of a run. kiln_layer in kiln.h describes the fields."""

    name: str
    op: str
    provider: str
    kernel: str
    isa: str
    precision: str
    sources: tuple[str, ...]
    reason: str | None
    shape: tuple[int, ...]
    multiply_adds: int
    bytes: int
    start_ns: int
    duration_ns: int
    calls: int
    within: str | None


def version() -> str:
    return decode(library().kiln_version())


class Context:
    """The worker threads that models share. `threads=0` takes all that the process may use."""

    def __init__(self, threads: int = 0, max_isa: str | None = None) -> None:
        options = _native.ContextOptions(threads=threads, max_isa=max_isa and encode(max_isa))
        handle = _native.create(library().kiln_context_create, options)
        self._object = _native.Owned(handle, library().kiln_context_destroy)
        self.threads: int = library().kiln_context_threads(self._object)
        self.isa = decode(library().kiln_context_isa(self._object))


class Model:
    """A model read from a path, or from the bytes of a file. Without `context` it makes its own.

    kiln_model_options in kiln.h describes the options.
    """

    def __init__(
        self,
        source: str | os.PathLike[str] | bytes,
        context: Context | None = None,
        *,
        engine: str = "kiln",
        precision: str = "f32",
        device: str = "cpu",
        max_run_bytes: int = 0,
        max_threads: int = 0,
        optional_inputs: Sequence[str] = (),
        inputs: Sequence[TensorInfo] = (),
        outputs: Sequence[str] = (),
        signature: str | None = None,
        tags: str | None = None,
    ) -> None:
        self.context = context or Context()
        options = _native.ModelOptions(
            engine=encode(engine),
            precision=encode(precision),
            device=encode(device),
            max_run_bytes=max_run_bytes,
            max_threads=max_threads,
            optional_inputs=_names(optional_inputs),
            optional_input_count=len(optional_inputs),
            inputs=(_native.TensorInfo * len(inputs))(*map(_hint, inputs)),
            input_count=len(inputs),
            outputs=_names(outputs),
            output_count=len(outputs),
            signature=signature and encode(signature),
            tags=tags and encode(tags),
        )
        if isinstance(source, bytes):
            load, arguments = library().kiln_model_load_memory, [source, len(source)]
        else:
            load, arguments = library().kiln_model_load, [os.fsencode(source)]
        handle = _native.create(load, self.context._object, *arguments, options)
        self._object = _native.Owned(handle, library().kiln_model_release, self.context._object)
        found = (library().kiln_model_signature(self._object, i) for i in itertools.count())
        signatures = [_signature(each.contents) for each in itertools.takewhile(bool, found)]
        self.signatures = {each.name: each for each in signatures}
        self.signature = signatures[0]
        self.format = decode(library().kiln_model_format(self._object))

    def run(
        self,
        inputs: Inputs,
        outputs: Sequence[str] = (),
        *,
        signature: str | None = None,
        priority: int = 0,
        timeout: float = 0,
    ) -> Arrays:
        """Returns the named outputs, or all of them. `timeout` is in seconds; 0 is none."""
        return self._run(
            inputs, outputs, signature, priority=priority, timeout_ns=round(timeout * 1e9)
        )[0]

    def profile(
        self,
        inputs: Inputs,
        outputs: Sequence[str] = (),
        *,
        signature: str | None = None,
    ) -> tuple[Arrays, list[Layer]]:
        """Runs the model, and also returns what ran."""
        return self._run(inputs, outputs, signature, profile=True)

    def memory(self) -> dict[str, int]:
        """The fields of kiln_memory, by name."""
        memory = _native.Memory()
        library().kiln_model_memory(self._object, memory)
        return {field[0]: getattr(memory, field[0]) for field in memory._fields_[1:]}

    def _run(
        self,
        inputs: Inputs,
        outputs: Sequence[str],
        signature: str | None,
        **options: int,
    ) -> tuple[Arrays, list[Layer]]:
        borrowed: list[object] = []
        ports = self.signatures.get(signature or "", self.signature)
        given = []
        for name, value in inputs.items():
            if value is None:
                continue
            if name in ports.sequences:
                given += _tensors.to_items(name, value, borrowed)
            else:
                given.append(_tensors.to_tensor(name, value, borrowed))
        wanted = [_native.Tensor(encode(name)) for name in outputs]
        request = _native.Request(
            signature=signature and encode(signature),
            inputs=(_native.Tensor * len(given))(*given),
            input_count=len(given),
            outputs=(_native.Tensor * len(wanted))(*wanted),
            output_count=len(wanted),
            **options,
        )
        handle = _native.create(library().kiln_model_run, self._object, request)
        run = _native.Owned(handle, library().kiln_run_release, self._object)
        count = ctypes.c_size_t()
        tensors = library().kiln_run_outputs(run, count)
        arrays = _collect(ports, outputs, tensors[: count.value] if tensors else [], run)
        layers: list[Layer] = []
        while request.profile and (layer := library().kiln_run_layer(run, len(layers))):
            layers.append(_layer(layer.contents))
        return arrays, layers


def _collect(
    ports: Signature, asked: Sequence[str], tensors: list[_native.Tensor], owner: object
) -> Arrays:
    found: Arrays = {}
    for tensor in tensors:
        name = decode(tensor.name)
        if name not in ports.sequences:
            found[name] = _tensors.to_array(tensor, owner)
            continue
        items = found.setdefault(name, [])
        if tensor.rank != _native.NO_ITEMS:
            items.append(_tensors.to_array(tensor, owner))
    if asked:
        return {name: found.get(ports.output_names[name]) for name in asked}
    return {info.name: found.get(info.name) for info in ports.outputs}


def _names(names: Sequence[str]) -> ctypes.Array[ctypes.c_char_p]:
    return (ctypes.c_char_p * len(names))(*map(encode, names))


def _hint(info: TensorInfo) -> _native.TensorInfo:
    code = _tensors.type_code(info.type) if info.type else 0
    if info.type and not code:
        raise ValueError(f"input {info.name!r} has the unknown type {info.type!r}")
    hint = _native.TensorInfo(
        encode(info.name), code, -1 if info.shape is None else len(info.shape)
    )
    for axis, size in enumerate((info.shape or ())[: _native.MAX_RANK]):
        hint.shape[axis] = size if isinstance(size, int) else -1
        hint.dim_names[axis] = encode(size) if isinstance(size, str) else None
    return hint


def _tensor_info(info: _native.TensorInfo) -> TensorInfo:
    sizes = zip(info.shape[: max(info.rank, 0)], info.dim_names, strict=False)
    shape = tuple(size if size >= 0 else name and decode(name) for size, name in sizes)
    aliases = tuple(map(decode, info.aliases[: info.alias_count]))
    type_name = _tensors.type_name(info.type)
    return TensorInfo(
        decode(info.name),
        type_name,
        None if info.rank < 0 else shape,
        info.optional,
        aliases,
        info.sequence,
    )


def _signature(signature: _native.Signature) -> Signature:
    return Signature(
        decode(signature.name),
        tuple(map(_tensor_info, signature.inputs[: signature.input_count])),
        tuple(map(_tensor_info, signature.outputs[: signature.output_count])),
        decode(signature.batch_dependence) if signature.batch_dependence else None,
        decode(signature.method) if signature.method else None,
    )


def _layer(layer: _native.Layer) -> Layer:
    return Layer(
        name=decode(layer.name),
        op=decode(layer.op),
        provider=decode(layer.provider),
        kernel=decode(layer.kernel),
        isa=decode(layer.isa),
        precision=decode(layer.precision),
        sources=tuple(map(decode, layer.sources[: layer.source_count])),
        reason=layer.reason and decode(layer.reason),
        shape=tuple(layer.shape[: layer.rank]),
        multiply_adds=layer.multiply_adds,
        bytes=layer.bytes,
        calls=layer.calls,
        within=layer.within and decode(layer.within),
        start_ns=layer.start_ns,
        duration_ns=layer.duration_ns,
    )
