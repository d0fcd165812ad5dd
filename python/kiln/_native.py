"""kiln.h, declared for ctypes."""

import ctypes
import functools
import os
import weakref
from ctypes import POINTER, c_bool, c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p
from typing import Any

MAX_RANK = 8
NO_ITEMS = -1
Shape = c_int64 * MAX_RANK


class KilnError(Exception):
    """A failed call. `code` is its kiln_code, numbered as gRPC numbers them."""

    def __init__(self, message: str, code: int) -> None:
        super().__init__(message, code)
        self.message = message
        self.code = code

    def __str__(self) -> str:
        return self.message


class Sized(ctypes.Structure):
    """A struct that starts with its own size."""

    def __init__(self, **fields: Any) -> None:
        super().__init__(struct_size=ctypes.sizeof(self), **fields)


class String(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("size", c_size_t))


class Tensor(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_int),
        ("rank", c_int),
        ("shape", Shape),
        ("data", c_void_p),
        ("bytes", c_size_t),
    )


class ContextOptions(Sized):
    """Up to the last field that the binding sets; struct_size tells the library so."""

    _fields_ = (("struct_size", c_size_t), ("threads", c_int), ("max_isa", c_char_p))


class TensorInfo(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_int),
        ("rank", c_int),
        ("shape", Shape),
        ("dim_names", c_char_p * MAX_RANK),
        ("optional", c_bool),
        ("sequence", c_bool),
        ("aliases", POINTER(c_char_p)),
        ("alias_count", c_size_t),
    )


class ModelOptions(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("engine", c_char_p),
        ("precision", c_char_p),
        ("device", c_char_p),
        ("max_run_bytes", c_size_t),
        ("max_threads", c_int),
        ("optional_inputs", POINTER(c_char_p)),
        ("optional_input_count", c_size_t),
        ("inputs", POINTER(TensorInfo)),
        ("input_count", c_size_t),
        ("outputs", POINTER(c_char_p)),
        ("output_count", c_size_t),
        ("signature", c_char_p),
        ("tags", c_char_p),
    )


class Signature(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("inputs", POINTER(TensorInfo)),
        ("input_count", c_size_t),
        ("outputs", POINTER(TensorInfo)),
        ("output_count", c_size_t),
        ("batch_dependence", c_char_p),
        ("method", c_char_p),
    )


class Memory(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("weight_bytes", c_size_t),
        ("packed_bytes", c_size_t),
        ("plan_bytes", c_size_t),
        ("activation_bytes", c_size_t),
    )


class Request(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("signature", c_char_p),
        ("inputs", POINTER(Tensor)),
        ("input_count", c_size_t),
        ("outputs", POINTER(Tensor)),
        ("output_count", c_size_t),
        ("priority", c_int),
        ("timeout_ns", c_uint64),
        ("profile", c_bool),
        ("cpu_set", c_int),
    )


class Layer(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("op", c_char_p),
        ("sources", POINTER(c_char_p)),
        ("source_count", c_size_t),
        ("provider", c_char_p),
        ("kernel", c_char_p),
        ("isa", c_char_p),
        ("precision", c_char_p),
        ("reason", c_char_p),
        ("rank", c_int),
        ("shape", Shape),
        ("multiply_adds", c_uint64),
        ("bytes", c_uint64),
        ("start_ns", c_uint64),
        ("duration_ns", c_uint64),
        ("calls", c_uint64),
        ("within", c_char_p),
    )


_Status = _Handle = c_void_p
_Out = POINTER(_Handle)
_PROTOTYPES: dict[str, tuple[Any, ...]] = {  # the result's type, then the arguments'
    "kiln_version": (c_char_p,),
    "kiln_status_code": (c_int, _Status),
    "kiln_status_message": (c_char_p, _Status),
    "kiln_status_free": (None, _Status),
    "kiln_type_name": (c_char_p, c_int),
    "kiln_context_create": (_Status, POINTER(ContextOptions), _Out),
    "kiln_context_destroy": (None, _Handle),
    "kiln_context_threads": (c_int, _Handle),
    "kiln_context_isa": (c_char_p, _Handle),
    "kiln_model_load": (_Status, _Handle, c_char_p, POINTER(ModelOptions), _Out),
    "kiln_model_load_memory": (_Status, _Handle, c_char_p, c_size_t, POINTER(ModelOptions), _Out),
    "kiln_model_release": (None, _Handle),
    "kiln_model_signature": (POINTER(Signature), _Handle, c_size_t),
    "kiln_model_format": (c_char_p, _Handle),
    "kiln_model_memory": (None, _Handle, POINTER(Memory)),
    "kiln_model_run": (_Status, _Handle, POINTER(Request), _Out),
    "kiln_run_release": (None, _Handle),
    "kiln_run_outputs": (POINTER(Tensor), _Handle, POINTER(c_size_t)),
    "kiln_run_layer": (POINTER(Layer), _Handle, c_size_t),
}


@functools.cache
def library() -> ctypes.CDLL:
    """The file that KILN_LIBRARY names, or else libkiln.so on the loader's path."""
    loaded = ctypes.CDLL(os.environ.get("KILN_LIBRARY", "libkiln.so"))
    for name, (result, *arguments) in _PROTOTYPES.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, arguments
    return loaded


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def decode(text: bytes) -> str:
    return text.decode(errors="surrogateescape")


def create(function: Any, *arguments: Any) -> c_void_p:
    """Calls a function whose last parameter receives a new object, and raises its status."""
    handle = _Handle()
    status = function(*arguments, handle)
    if status:
        message = library().kiln_status_message(status).decode(errors="backslashreplace")
        code = library().kiln_status_code(status)
        library().kiln_status_free(status)
        raise KilnError(message, code)
    return handle


class Owned:
    """A C object, which is released once it is unreachable, and before its `parent` is."""

    def __init__(self, handle: c_void_p, release: Any, parent: object = None) -> None:
        self._as_parameter_ = handle
        # Not at exit, when daemon threads may still be running the model.
        weakref.finalize(self, lambda _: release(handle), parent).atexit = False
