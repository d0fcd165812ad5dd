"""KServe's own Python client."""

import json
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def seen(tool, server):
    script = Path(__file__).with_name("kserve_calls.py")
    addresses = f"http://{server.host}:{server.port}", f"{server.host}:{server.grpc_port}"
    return json.loads(tool("kserve_python", script, *addresses).stdout.splitlines()[-1])


@pytest.mark.parametrize("protocol", ["rest", "grpc"])
def test_health(seen, protocol):
    assert [seen[protocol][name] for name in ("live", "ready", "model_ready")] == [True] * 3


@pytest.mark.parametrize("protocol", ["rest", "grpc"])
@pytest.mark.parametrize("form", ["typed", "raw"])
def test_inference(seen, protocol, form):
    assert seen[protocol][form] == {
        "id": "first",
        "model": "double",
        "numbers": [[0, 2, 4, 6], [8, 10, 12, 14]],
        "words": ["kiln", "caf\u00e9"],
    }


@pytest.mark.parametrize(("protocol", "expected"), [("rest", 404), ("grpc", "NOT_FOUND")])
def test_an_unknown_model_is_named(seen, protocol, expected):
    status, message = seen[protocol]["error"]
    assert status == expected
    assert "unknown model: 'absent'" in message
