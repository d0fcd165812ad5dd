"""The stock Triton client against real models."""

import numpy as np
import onnxruntime
import tritonclient.http as triton

import zoo
from serving import Server
from zoo.agreement import check_outputs

CATS = range(281, 286)  # ImageNet's classes from tabby to Egyptian cat
ESPRESSO = 967


def serve(program, root, name):
    """From a folder that holds only 1/model.onnx."""
    (root / name / "1").mkdir(parents=True)
    (root / name / "1" / "model.onnx").symlink_to(zoo.model_file(name))
    return Server(program, "--model-repository", root)


def test_resnet50_classifies_photos(kiln_program, tmp_path):
    cat, others = (sample["pixel_values"] for sample in zoo.samples("resnet50")[:2])
    with serve(kiln_program, tmp_path, "resnet50") as server:
        name = server.client.get_model_metadata("resnet50")["outputs"][0]["name"]
        wanted = [triton.InferRequestedOutput(name, class_count=5)]
        photos = {"pixel_values": np.concatenate([cat, others[:1]])}
        best = server.infer("resnet50", photos, outputs=wanted).as_numpy(name)
    assert best.shape == (2, 5)
    first, second = (int(row[0].split(b":")[1]) for row in best)
    assert first in CATS
    assert second == ESPRESSO


def test_densenet121_is_served_without_a_config(kiln_program, tmp_path):
    session = onnxruntime.InferenceSession(zoo.model_file("densenet121"))
    names = [output.name for output in session.get_outputs()]
    with serve(kiln_program, tmp_path, "densenet121") as server:
        for index, arrays in enumerate(zoo.samples("densenet121")):
            result = server.infer("densenet121", arrays, binary=index != 0)
            expected = dict(zip(names, session.run(names, arrays), strict=True))
            check_outputs({name: result.as_numpy(name) for name in names}, expected)
