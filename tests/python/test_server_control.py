"""Loading and unloading on a client's word."""

import json
import os
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from repository_files import answer, ask, constant, ensemble, folder, states
from server_models import affine, busy
from serving import Server, json_request, serve_repository, write_files

EXPLICIT = "--model-control-mode=explicit"
BYTES = constant(7).SerializeToString()


@pytest.fixture
def root(tmp_path):
    return write_files(tmp_path / "models", folder("a", constant(1)) | folder("b", constant(2)))


@pytest.fixture
def scratch(tmp_path):
    (tmp_path / "scratch").mkdir()
    return tmp_path / "scratch"


@pytest.fixture
def server(kiln_program, root, scratch):
    env = os.environ | {"TMPDIR": str(scratch)}
    with serve_repository(kiln_program, root, {}, EXPLICIT, "--load-model=a", env=env) as running:
        yield running


@pytest.fixture(params=["client", "grpc_client"])
def client(request, server):
    return getattr(server, request.param)


def refusal(call, *arguments, **options):
    with pytest.raises(InferenceServerException) as raised:
        call(*arguments, **options)
    return raised.value.message()


def sender(client):
    return lambda name, config, files=None: client.load_model(name, config=config, files=files)


def loads(server, name):
    server.client.load_model("b")  # the log is in order, so this line shows that it is all here
    server.client.unload_model("b")
    server.wait_for("Model b, version 1: unloaded")
    return re.findall(rf"Model {name}, version (\d+): loaded", server.log)


def test_load_and_unload(server, client):
    assert (states(server, "a"), states(server, "b")) == ({"1": "READY"}, {None: None})
    assert not client.is_model_ready("b")
    client.load_model("b")
    assert answer(server, "b") == 2
    client.unload_model("b")
    client.unload_model("never_heard_of")
    assert states(server, "b") == {"1": "unloaded"}
    assert "'b' has no available versions" in ask(server, "b").error(404)
    assert "not at ready state" in ask(server, "b/versions/1").error(503)
    assert not client.is_model_ready("b")
    assert client.is_server_ready()
    client.load_model("b")
    assert answer(server, "b") == 2


def test_a_folder_may_appear_later(server, root):
    assert "no folder of that name" in refusal(server.client.load_model, "late")
    write_files(root, folder("late", constant(5)))
    assert states(server, "late") == {None: None}
    assert "the nearest is 'late'" in refusal(server.client.load_model, "lates")
    server.client.load_model("late")
    assert answer(server, "late") == 5


def test_only_what_changed_is_reloaded(server, root):
    write_files(
        root, {"a/2/model.onnx": constant(2), "a/config.pbtxt": "version_policy { all {} }"}
    )
    server.client.load_model("a")
    assert server.client.get_model_config("a", "1")["version_policy"] == {"all": {}}
    write_files(root, {"a/2/model.onnx": constant(3), "a/notes.txt": "", "a/1/.swap": ""})
    server.client.load_model("a")
    server.client.load_model("a")
    assert [answer(server, f"a/versions/{v}") for v in (1, 2)] == [1, 3]
    assert loads(server, "a") == ["1", "2", "2"]


def test_a_reload_resets_the_statistics_but_not_the_metrics(server, root):
    def counts():
        stats = server.client.get_inference_statistics("a")["model_stats"][0]
        metric = re.search(r'nv_inference_count{model="a",version="1"} (\d+)', server.scrape())
        return stats["inference_count"], int(metric[1])

    answer(server, "a")
    server.client.load_model("a")
    assert counts() == (1, 1)
    write_files(root, folder("a", constant(9)))
    server.client.load_model("a")
    assert counts() == (0, 1)
    assert answer(server, "a") == 9
    assert counts() == (1, 2)


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"a/2/model.onnx": BYTES[:-30]}, "version 2: .*truncated"),
        ({"a/1/model.onnx": b""}, "version 1: .*it is empty"),
        ({"a/config.pbtxt": "max_batch_size: {"}, "line 1"),
        ({"a/01/model.onnx": BYTES}, "both version 1"),
    ],
)
def test_a_failed_load_leaves_the_old_version(server, root, files, words):
    write_files(root, files)
    assert re.search(words, refusal(server.client.load_model, "a"))
    assert answer(server, "a") == 1
    assert states(server, "a")["1"] == "READY"


def test_a_config_override_lasts_until_the_next_load(server, client):
    client.load_model("a", config=json.dumps({"output": [{"name": "z", "dims": ["1", "3"]}]}))
    assert list(ask(server, "a").outputs()) == ["z"]
    assert "no field 'inputs'" in refusal(client.load_model, "a", config='{"inputs": []}')
    assert "'config' parameter" in refusal(client.load_model, "a", config='{"name": "b"}')
    assert list(ask(server, "a").outputs()) == ["z"]
    client.load_model("a")
    assert list(ask(server, "a").outputs()) == ["y"]


def test_the_reported_config_loads_as_an_override(server, root):
    write_files(root, folder("vector", affine(["n"])))
    server.client.load_model("vector")
    config = server.client.get_model_config("vector")
    server.client.load_model("vector", config=json.dumps(config))
    assert server.client.get_model_config("vector") == config
    assert "warning" not in server.log


def test_files_make_a_model_and_leave_nothing_behind(server, client, root, scratch):
    config = json.dumps({"output": [{"name": "y", "labelFilename": "names/en.txt"}]})
    send = sender(client)
    send("sent", config, {"file:4/model.onnx": BYTES, "file:names/en.txt": b"a\nb\nc"})
    assert answer(server, "sent/versions/4") == 7
    send("a", "{}", {"file:1/model.onnx": BYTES})
    assert answer(server, "a") == 7
    assert "truncated" in refusal(send, "a", "{}", {"file:1/model.onnx": BYTES[:-30]})
    assert "need a 'config'" in refusal(send, "a", None, {"file:1/model.onnx": BYTES})
    assert not list(scratch.iterdir())
    assert not (root / "sent").exists()
    client.load_model("a")
    assert answer(server, "a") == 1


def test_paths_and_names_stay_where_they_belong(server, root, scratch):
    write_files(root.parent, folder("outside", constant(3)))
    load = sender(server.grpc_client)
    for path in "../escaped", "1/../../escaped", f"{scratch}/escaped", "":
        assert "inside the model's folder" in refusal(load, "a", "{}", {f"file:{path}": BYTES})
    for name in "../outside", str(root.parent / "outside"), "..", "a/1":
        assert "a model's name is" in refusal(load, name, None)
    far = "../../outside/1/model.onnx"
    for config in (
        {"default_model_filename": far},
        {"output": [{"name": "y", "label_filename": far}]},
        {"model_warmup": [{"inputs": {"x": {"dims": [1, 3], "input_data_file": f"../{far}"}}}]},
    ):
        assert "leads out of" in refusal(load, "a", json.dumps(config))
    assert not list(scratch.iterdir())


def test_an_ensemble_brings_its_steps_and_takes_them_away(server, client, root):
    write_files(root, ensemble("inner", "b") | ensemble("outer", "a", "inner"))
    write_files(root, ensemble("other", "b"))
    client.load_model("outer")
    client.load_model("other")
    assert answer(server, "outer") == 1 / 2 + 2
    client.unload_model("outer", unload_dependents=True)
    names = ["a", "b", "inner", "other", "outer"]
    assert [name for name in names if client.is_model_ready(name)] == ["a", "b", "other"]
    client.unload_model("other")
    assert client.is_model_ready("b")


def test_an_ensemble_follows_its_steps(server, root):
    write_files(root, ensemble("inner", "b") | ensemble("outer", "inner"))
    server.client.load_model("outer")
    server.client.unload_model("b")
    assert states(server, "outer") == states(server, "inner") == {"1": "unloaded"}
    write_files(root, {"b/2/model.onnx": constant(4)})
    server.client.load_model("b")
    assert answer(server, "outer") == 4
    write_files(root, {"b/3/model.onnx": affine([1, 5])})
    server.client.load_model("b")
    assert "[1,5]" in ask(server, "outer").error(503)


def test_a_reload_cannot_close_a_cycle(server, root):
    write_files(root, ensemble("inner", "b") | ensemble("outer", "inner"))
    server.client.load_model("outer")
    write_files(root, ensemble("inner", "outer"))
    assert "form a cycle" in refusal(server.client.load_model, "inner")
    assert answer(server, "outer") == 2


def test_a_request_in_flight_outlives_its_model(server, root):
    write_files(root, folder("slow", busy(), "dynamic_batching { }"))
    server.client.load_model("slow")
    connection = server.connect()
    body = json.dumps(json_request(size=np.int64([300, 300])))
    connection.request("POST", "/v2/models/slow/infer", body)
    answer(server, "a")  # by now the loop has read the other request too
    server.client.unload_model("slow")
    shutil.rmtree(root / "slow")
    assert json.load(connection.getresponse())["outputs"][0]["data"] == [0]
    connection.close()


def test_swaps_under_load_lose_and_mix_nothing(server, root):
    done = threading.Event()

    def keep_asking():
        seen = []
        while not done.is_set():
            reply = ask(server, "a")
            seen.append(int(reply.json()["model_version"]))
            assert reply.outputs()["y"]["data"] == [seen[-1]] * 3
        return seen

    with ThreadPoolExecutor(2) as pool:
        askers = [pool.submit(keep_asking) for _ in range(2)]
        try:
            for version in range(2, 50):
                write_files(root, {f"a/{version}/model.onnx": constant(version)})
                server.client.load_model("a")
        finally:
            done.set()
    assert all(asker.result() == sorted(asker.result()) for asker in askers)
    assert answer(server, "a") == 49
    assert len(states(server, "a")) == 1 + 32


def test_what_is_loaded_at_the_start(kiln_program, cli, root):
    with serve_repository(kiln_program, root, {}, EXPLICIT, "--load-model=*") as server:
        assert (answer(server, "a"), answer(server, "b")) == (1, 2)
    with serve_repository(kiln_program, root, {}, EXPLICIT, "--load-model=c") as server:
        assert "failed to load 'c'" in server.log
    for flags, words in (
        ([EXPLICIT, "--load-model=*", "--load-model=a"], "the only --load-model"),
        (["--load-model=a"], "needs --model-control-mode=explicit"),
    ):
        assert words in cli("serve", "--model-repository", root, *flags, status=1).stderr


@pytest.mark.parametrize("mode", ["none", "poll"])
def test_other_modes_take_no_orders(kiln_program, root, mode):
    with Server(kiln_program, "--model-repository", root, "--model-control-mode", mode) as server:
        for verb in "load", "unload":
            reply = server.request("POST", f"/v2/repository/models/a/{verb}")
            assert "not allowed" in reply.error(503)
        assert answer(server, "a") == 1
