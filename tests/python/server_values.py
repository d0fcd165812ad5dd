"""Values that a protocol must carry unharmed."""

import numpy as np

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
TYPES = [*INTEGERS, "float16", "float32", "float64", "bool", "object"]


def extremes(name):
    if name == "object":
        return np.array([[b"", 'it\u2019s "so"\n\\'.encode(), b"a\0b"]], object)
    if name == "bool":
        return np.array([[True, False]])
    if name in INTEGERS:
        return np.array([[np.iinfo(name).min, 0, np.iinfo(name).max]], name)
    info = np.finfo(name)
    return np.array([[info.min, info.smallest_subnormal, -0.0, 1 / 3, info.max]], name)
