"""What ran where, as a timeline and as a log."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import kiln
from cli_models import save
from onnx_text import parse
from timelines import MARKUP, load_events, marked_up, slices_of

DIGITS = Path(__file__).resolve().parents[2] / "examples/digits/digits.onnx"
LOOP = """(float[4] x) => (float[4] y) {
        y = Loop(turns, , x) <body = turn (int64 i, bool on, float[4] a) => (bool go, float[4] b)
            { go = Identity(on)  c = Neg(a)  b = Softmax(c) }> }"""


@pytest.fixture
def explain(cli, tmp_path):
    def run(model, *options):
        path = tmp_path / "trace.json"
        done = cli("explain", model, "--seconds=0", "--json", "--trace", path, *options)
        return json.loads(done.stdout)["layers"], load_events(path)

    return run


@pytest.mark.parametrize(("batch", "threads"), [(1, 1), (16, 2), (512, 2)])
def test_each_layer_that_computes_is_on_a_thread(explain, batch, threads):
    layers, events = explain(DIGITS, f"--batch={batch}", f"--threads={threads}")
    names, shown = [layer["name"] for layer in layers], set()
    begin, end = (event["ts"] for event in events if event["name"] == "run")
    for each in slices_of(events):
        ends = each["name"].split(" → ")
        shown.update(names[names.index(ends[0]) : names.index(ends[-1]) + 1])
        assert each["args"]["shape"].startswith(f"[{batch},")
        assert begin <= each["ts"] <= each["ts"] + each["dur"] <= end
    assert shown >= {layer["name"] for layer in layers if layer["bytes"]}
    assert len({each["tid"] for each in slices_of(events)}) <= threads + 1


def test_each_turn_of_a_loop_is_a_slice(explain, tmp_path):
    _, events = explain(save(parse(18, LOOP, turns=np.array(300)), tmp_path / "loop.onnx"))
    assert [each["args"]["op"] for each in slices_of(events)].count("Softmax") == 300


def test_a_long_run_is_cut_short_with_a_warning(cli, tmp_path):
    model = save(parse(18, LOOP, turns=np.array(40_000)), tmp_path / "loop.onnx")
    done = cli("explain", model, "--seconds=0", "--threads=1", "--trace", tmp_path / "trace.json")
    assert "only the run's first 65536 slices" in done.stderr
    assert (tmp_path / "trace.json").read_text().count('"ph":"X"') == 65536


def test_names_stay_text_in_a_trace(explain, tmp_path):
    _, events = explain(save(marked_up(), tmp_path / f"{MARKUP}.onnx"))
    (only,) = slices_of(events)
    assert only["name"] == MARKUP
    assert only["args"]["model"].endswith(f"{MARKUP}.onnx")
    assert events[1]["args"]["inputs"][0]["name"] == f"x{MARKUP}"


def test_a_trace_that_cannot_be_written(cli, tmp_path):
    done = cli("explain", DIGITS, "--seconds=0", "--trace", tmp_path / "no/trace.json", status=1)
    assert "no/trace.json" in done.stderr


def calls_in(log):
    lines = re.findall(r"\brun=\d+ .*", log)
    return [dict(word.split("=", 1) for word in shlex.split(line)) for line in lines]


def test_verbose_logs_what_explain_shows(cli, monkeypatch):
    arguments = "explain", DIGITS, "--seconds=0", "--json"
    monkeypatch.setenv("KILN_VERBOSE", "0")
    assert cli(*arguments).stderr == ""
    monkeypatch.setenv("KILN_VERBOSE", "1")
    done = cli(*arguments)
    layers = json.loads(done.stdout)["layers"]
    for call, layer in zip(calls_in(done.stderr)[-len(layers) :], layers, strict=True):
        assert call["layer"] == layer["name"]
        assert all(call[key] == layer[key] for key in ("provider", "kernel", "isa", "precision"))
        assert json.loads(call["shape"]) == layer["shape"]
        assert float(call["ms"]) == pytest.approx(layer["time_ms"], abs=1e-4)


def test_the_library_is_verbose_too_and_names_stay_text(monkeypatch, capfd):
    monkeypatch.setenv("KILN_VERBOSE", "1")
    model = kiln.Model(marked_up().SerializeToString(), kiln.Context(1))
    model.run({f"x{MARKUP}": np.ones((1, 2), np.float32)})
    (call,) = calls_in(capfd.readouterr().err)
    assert call["layer"] == MARKUP.replace("\n", r"\x0a").replace("\x1b", r"\x1b")
    assert (call["op"], call["provider"]) == ("Softmax", "kiln")
