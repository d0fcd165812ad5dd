"""Poll mode. A model that is added last shows that the server has seen all changes before it."""

import itertools
import shutil

import numpy as np
import onnx
import pytest

from cli_models import model, tensor
from repository_files import ZEROS, answer, ask, constant, ensemble, folder, states
from serving import json_request, serve_repository, write_files

LABELLED = 'output { name: "y" label_filename: "labels.txt" }'
markers = (f"zz{n:03}" for n in itertools.count())


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("polled") / "models"


@pytest.fixture(scope="module")
def server(kiln_program, root):
    files = {"labelled/labels.txt": "a\nb\nc\n", **ensemble("chain", "step")}
    files |= folder("labelled", constant(1), LABELLED)
    for name in "swapped", "copied", "external", "removed", "step", "steady":
        files |= folder(name, constant(1))
    flags = "--model-control-mode=poll", "--repository-poll-secs=0.02"
    with serve_repository(kiln_program, root, files, *flags) as running:
        yield running


@pytest.fixture
def change(server, root):
    def write_and_wait(files):
        marker = next(markers)
        write_files(root, files)
        write_files(root, folder(marker, constant(0)))
        server.wait_for(f"Model {marker}, version 1: loaded")

    return write_and_wait


def test_a_new_version_replaces_the_old_and_its_removal_rolls_back(server, root, change):
    change({"swapped/2/model.onnx": constant(2)})
    assert answer(server, "swapped") == 2
    assert states(server, "swapped") == {"1": "unloaded", "2": "READY"}
    shutil.rmtree(root / "swapped/2")
    change({})
    assert answer(server, "swapped") == 1
    assert server.log.count("Model steady, version 1: loaded") == 1


def test_a_half_copied_version_is_reported_once_and_goes_live_when_whole(server, root, change):
    whole = constant(2).SerializeToString()
    change({"copied/2/model.onnx": whole[:-30]})
    change({"copied/notes.txt": "another change"})
    assert answer(server, "copied") == 1
    assert "truncated" in states(server, "copied")["2"]
    assert server.log.count("model 'copied' failed to load") == 1
    change({"copied/2/model.onnx": whole})
    assert answer(server, "copied") == 2


def test_external_data_is_waited_for(server, tmp_path, change):
    ends = [tensor("x", np.float32, [1, 3])], [tensor("y", np.float32, [1, 3])]
    proto = model([onnx.helper.make_node("Add", ["x", "w"], ["y"])], *ends, w=ZEROS + 2)
    onnx.save(proto, tmp_path / "m", save_as_external_data=True, location="w", size_threshold=0)
    weights = (tmp_path / "w").read_bytes()
    change({"external/2/model.onnx": (tmp_path / "m").read_bytes(), "external/2/w": weights[:5]})
    assert answer(server, "external") == 1
    change({"external/2/w": weights})
    assert answer(server, "external") == 2


def test_labels_are_waited_for(server, change):
    def classes():
        wanted = [{"name": "y", "parameters": {"classification": 3}}]
        return server.post("labelled", json_request(x=ZEROS, outputs=wanted)).outputs()["y"]["data"]

    change({"labelled/2/model.onnx": constant(2), "labelled/labels.txt": "d\ne"})
    assert classes()[-1] == "1.000000:2:c"
    change({"labelled/labels.txt": "d\ne\nf"})
    assert classes()[-1] == "2.000000:2:f"


def test_a_removed_model_is_unloaded(server, root, change):
    shutil.rmtree(root / "removed")
    change({})
    assert states(server, "removed") == {"1": "unloaded"}
    change(folder("removed", constant(3)))
    assert answer(server, "removed") == 3


def test_an_ensemble_follows_a_step_that_comes_late(server, change):
    change(ensemble("chain", "step", "late") | ensemble("waiting", "late"))
    assert answer(server, "chain") == 1
    assert 'no model "late"' in ask(server, "waiting").error(503)
    change(folder("late", constant(4)))
    server.wait_for("Model waiting, version 1: loaded")
    assert (answer(server, "chain"), answer(server, "waiting")) == (4.5, 4)


def test_a_repository_that_vanishes_unloads_nothing(server, root, change):
    away = root.rename(root.with_name("away"))
    server.wait_for("the models stay as they are")
    assert answer(server, "steady") == 1
    away.rename(root)
    change({})
    assert server.log.count("the models stay as they are") == 1
    assert server.log.count("Model steady, version 1: loaded") == 1
