"""Kiln from Python: a thin binding over kiln.h.

    model = kiln.Model("model.onnx")
    logits = model.run({"pixel_values": pixels})["logits"]

Any number of threads may run one model at once.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

try:
    import kiln._native as _native
except ModuleNotFoundError as error:
    raise ImportError("Kiln's extension module is not built: run `make python`") from error

__all__ = ["Context", "KilnError", "Layer", "Model", "Signature", "TensorInfo", "version"]

# A sequence is a list of arrays, and an absent optional is None.
Arrays = dict[str, Any]
Inputs = Mapping[str, ArrayLike | Sequence[ArrayLike] | None]
_Ports = tuple[frozenset[str], dict[str, str], tuple[str, ...]]


class KilnError(Exception):
    """A failed call. `code` is its kiln_code, numbered as gRPC numbers them."""

    def __init__(self, message: str, code: int) -> None:
        super().__init__(message, code)
        self.message = message
        self.code = code

    def __str__(self) -> str:
        return self.message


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
    weight_bytes: int
    saved_multiply_adds: int
    start_ns: int
    duration_ns: int
    calls: int
    within: str | None


def version() -> str:
    return _native.VERSION


class Context:
    """The worker threads that models share. `threads=0` takes all that the process may use.

    `weight_cache` is a folder or "off", and `weight_cache_bytes` its limit.
    """

    def __init__(
        self,
        threads: int = 0,
        max_isa: str | None = None,
        *,
        weight_cache: str | os.PathLike[str] | None = None,
        weight_cache_bytes: int = 0,
    ) -> None:
        self._handle, self.threads, self.isa = _native.create_context(
            threads, max_isa, os.fsencode(weight_cache or ""), weight_cache_bytes
        )


class Model:
    """A model read from a path, or from the bytes of a file. Without `context` it makes its own.

    kiln_model_options in kiln.h describes the options.
    """

    def __init__(
        self,
        source: str | os.PathLike[str] | bytes,
        context: Context | None = None,
        *,
        engine: str = "",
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
        options = (
            engine,
            precision,
            device,
            max_run_bytes,
            max_threads,
            tuple(optional_inputs),
            tuple((info.name, info.type, info.shape) for info in inputs),
            tuple(outputs),
            signature,
            tags,
        )
        self._handle, self.format, self.engine, outcome, found = _native.load(
            self.context._handle, os.fsencode(source), not isinstance(source, bytes), options
        )
        self.weight_cache = os.fsdecode(outcome)
        signatures = [_signature(**fields) for fields in found]
        self.signatures = {each.name: each for each in signatures}
        self.signature = signatures[0]
        self._ports: dict[str | None, _Ports] = {each.name: _ports(each) for each in signatures}
        self._default_ports = self._ports[self.signature.name]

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
        ports = self._ports.get(signature, self._default_ports)
        return _native.run(self._handle, ports, inputs, outputs, signature, priority, timeout, None)

    def profile(
        self,
        inputs: Inputs,
        outputs: Sequence[str] = (),
        *,
        signature: str | None = None,
    ) -> tuple[Arrays, list[Layer]]:
        """Runs the model, and also returns what ran."""
        ports = self._ports.get(signature, self._default_ports)
        layers: list[dict[str, Any]] = []
        arrays = _native.run(self._handle, ports, inputs, outputs, signature, 0, 0, layers)
        return arrays, [Layer(**fields) for fields in layers]

    def memory(self) -> dict[str, int]:
        """The fields of kiln_memory, by name."""
        return _native.memory(self._handle)


def _signature(inputs: list[Any], outputs: list[Any], **fields: Any) -> Signature:
    return Signature(
        inputs=tuple(TensorInfo(**each) for each in inputs),
        outputs=tuple(TensorInfo(**each) for each in outputs),
        **fields,
    )


def _ports(signature: Signature) -> _Ports:
    """What _native.run needs of a signature."""
    outputs = signature.outputs
    sequences = frozenset(info.name for info in signature.inputs + outputs if info.sequence)
    own_names = {alias: info.name for info in reversed(outputs) for alias in info.aliases}
    own_names |= {info.name: info.name for info in outputs}
    return sequences, own_names, tuple(info.name for info in outputs)
