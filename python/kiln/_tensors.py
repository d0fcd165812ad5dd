"""NumPy arrays to and from kiln_tensor."""

import ctypes
import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native

_STRING = 8
_LAST_TYPE = 28
_LEAST_SHARED_BYTES = 1 << 16


class _Memory:
    """A tensor's bytes, in the form that NumPy can view."""

    def __init__(self, tensor: _native.Tensor, owner: object) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (tensor.bytes,),
            "data": (tensor.data, False),
        }


@functools.cache
def type_name(code: int) -> str:
    return _native.decode(_native.library().kiln_type_name(code))


def type_code(name: str) -> int:
    """0 if Kiln has no such type."""
    return next((code for code in range(1, _LAST_TYPE + 1) if type_name(code) == name), 0)


@functools.cache
def _type_code(dtype: np.dtype[Any]) -> int:
    return type_code(dtype.name)


def _as_bytes(name: str, item: object) -> bytes:
    if not isinstance(item, str | bytes):
        raise TypeError(f"input {name!r} holds a {type(item).__name__}; expected str or bytes")
    return item.encode() if isinstance(item, str) else bytes(item)


def _address(array: NDArray[Any]) -> int:
    """The first way takes a third of the time, which shows in models with dozens of inputs."""
    if array.flags.writeable and array.size and array.dtype.isbuiltin == 1:
        return ctypes.addressof(ctypes.c_char.from_buffer(array.data))
    return array.ctypes.data


def to_tensor(name: str, value: object, keep: list[object]) -> _native.Tensor:
    """The tensor borrows memory that this appends to `keep`."""
    array = np.asarray(value)
    if array.ndim > _native.MAX_RANK:
        raise ValueError(f"input {name!r} has rank {array.ndim}; the most is {_native.MAX_RANK}")
    shape = array.shape
    if array.dtype.kind in "OSTU":
        code = _STRING
        items = [_as_bytes(name, item) for item in array.flat]
        keep.append(items)
        pairs = [(ctypes.cast(ctypes.c_char_p(s), ctypes.c_void_p).value, len(s)) for s in items]
        array = np.array(pairs, np.uintp)
    elif code := _type_code(array.dtype):
        if not (array.flags.carray and array.dtype.isnative):
            array = np.require(array, array.dtype.newbyteorder("="), ["C", "A"])
    else:
        raise TypeError(f"input {name!r} has type {array.dtype}, which Kiln does not support")
    keep.append(array)
    return _native.Tensor(
        _native.encode(name), code, len(shape), shape, _address(array), array.nbytes
    )


def to_items(name: str, items: Any, keep: list[object]) -> list[_native.Tensor]:
    """The tensors that stand for a sequence."""
    if not isinstance(items, list | tuple):
        raise TypeError(f"input {name!r} is a {type(items).__name__}; expected a list of arrays")
    tensors = [to_tensor(name, item, keep) for item in items]
    return tensors or [_native.Tensor(_native.encode(name), rank=_native.NO_ITEMS)]


def to_array(tensor: _native.Tensor, owner: object) -> NDArray[Any]:
    """A large array shares the tensor's memory, and so keeps `owner` alive; others are copies."""
    shape = tensor.shape[: tensor.rank]
    if tensor.type == _STRING:
        array = np.empty(shape, object)
        strings = ctypes.cast(tensor.data, ctypes.POINTER(_native.String))
        for index in range(array.size):
            array.flat[index] = ctypes.string_at(strings[index].data, strings[index].size)
        return array
    if not tensor.bytes:
        return np.empty(shape, type_name(tensor.type))
    memory = np.asarray(_Memory(tensor, owner))
    array = memory.view(type_name(tensor.type)).reshape(shape)
    return array if tensor.bytes >= _LEAST_SHARED_BYTES else array.copy()
