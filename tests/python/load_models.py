"""What the tests of kiln bench --url share."""

import numpy as np
from onnx import helper

from cli_models import model, tensor

TYPES = [
    *(np.float32, np.float64, np.bool_, object),
    *(np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64),
]


def passing_on(types):
    ends = [[tensor(f"{end}{i}", each, ["n", 2]) for i, each in enumerate(types)] for end in "xy"]
    nodes = [helper.make_node("Identity", [f"x{i}"], [f"y{i}"]) for i in range(len(types))]
    return model(nodes, *ends)


def url(server, scheme="grpc"):
    return f"{scheme}://{server.host}:{server.grpc_port if scheme == 'grpc' else server.port}"
