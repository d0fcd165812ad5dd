"""Reading Chrome's Trace Event Format, by its rules."""

import itertools
import json

from onnx import helper

from cli_models import model, tensor

MARKUP = "<b a='1'>\"&\\ provider=x\n\x1b[31m"


def marked_up():
    node = helper.make_node("Softmax", [f"x{MARKUP}"], [f"y{MARKUP}"], MARKUP)
    return model([node], *([tensor(end + MARKUP, "float32", ["n", 2])] for end in "xy"))


def slices_of(events):
    return [event for event in events if event["ph"] == "X"]


def load_events(path):
    """Also checks that no two slices of a thread overlap, and that the other events nest."""
    events = json.loads(path.read_text())["traceEvents"]
    assert all({"ph", "cat", "name", "pid", "tid", "ts"} <= event.keys() for event in events)
    ordered = sorted(slices_of(events), key=lambda each: (each["tid"], each["ts"]))
    for a, b in itertools.pairwise(ordered):
        assert a["tid"] != b["tid"] or a["ts"] + a["dur"] <= b["ts"] + 0.002
    stacks = {}
    for event in sorted(events, key=lambda event: event["ts"]):
        if event["ph"] == "b":
            stacks.setdefault(event["id"], []).append(event["name"])
        elif event["ph"] == "e":
            assert stacks[event["id"]].pop() == event["name"]
    assert not any(stacks.values())
    return events


def requests_of(events):
    """For each request its own beginning, and then those of its stages."""
    requests = {}
    for event in events:
        if event["ph"] == "b":
            requests.setdefault(event["id"], []).append(event)
    return list(requests.values())
