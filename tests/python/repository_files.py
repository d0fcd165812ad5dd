"""Model folders for the tests of repositories."""

import numpy as np

from server_models import affine
from serving import json_request

ZEROS = np.zeros((1, 3), np.float32)
X, Y = (f'{{ name: "{name}" data_type: TYPE_FP32 dims: [1, 3] }}' for name in "xy")


def constant(value):
    """Answers ZEROS with `value`."""
    return affine([1, 3], value)


def folder(name, proto, config=""):
    return {f"{name}/1/model.onnx": proto} | ({f"{name}/config.pbtxt": config} if config else {})


def ensemble(name, *models):
    """A chain of models that each take x and give y."""
    links = ["x", *(f"link{i}" for i in range(1, len(models))), "y"]
    steps = "".join(
        f'  step {{ model_name: "{model}" model_version: -1\n'
        f'    input_map {{ key: "x" value: "{links[i]}" }}\n'
        f'    output_map {{ key: "y" value: "{links[i + 1]}" }} }}\n'
        for i, model in enumerate(models)
    )
    config = f'platform: "ensemble"\ninput {X}\noutput {Y}\nensemble_scheduling {{\n{steps}}}\n'
    return {f"{name}/config.pbtxt": config}


def ask(server, name):
    return server.post(name, json_request(x=ZEROS))


def answer(server, name):
    return ask(server, name).outputs()["y"]["data"][0]


def states(server, name):
    """Each version's state, or its reason if it has one."""
    rows = server.client.get_model_repository_index()
    return {r.get("version"): r.get("reason", r.get("state")) for r in rows if r["name"] == name}
