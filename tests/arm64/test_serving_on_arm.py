"""The whole server, built for Arm, under qemu. `make VARIANT=arm64 test-variant` runs this."""

import os
import shlex

import pytest

from serving import Server
from zoo import recommenders
from zoo.agreement import check_outputs


@pytest.mark.parametrize(
    ("cpu", "isa"), [("max,sve256=on,pauth=off", "sve"), ("neoverse-n1", "neon")]
)
def test_serves_deepfm(kiln_program, tmp_path, cpu, isa):
    emulated = tmp_path / "kiln"
    emulated.write_text(f'#!/bin/sh\nexec qemu-aarch64 {shlex.quote(str(kiln_program))} "$@"\n')
    emulated.chmod(0o755)
    folder = tmp_path / "deepfm"
    folder.symlink_to(recommenders.saved_model("deepfm").parent)
    environment = os.environ | {"QEMU_CPU": cpu}
    with Server(emulated, "--model-repository", tmp_path, env=environment) as server:
        assert f"with {isa} kernels" in server.log
        for call in recommenders.calls("deepfm"):
            reply = server.infer("deepfm", call.inputs)
            check_outputs({name: reply.as_numpy(name) for name in call.outputs}, call.outputs)
