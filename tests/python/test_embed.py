"""The C example, built and run as docs/c-api.md says."""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.mark.parametrize("linking", ["shared", "static"])
def test_the_example_reads_a_seven(build_dir, tmp_path, linking):
    documented = re.search(r"libkiln.a` with\s`(.*)`", (ROOT / "docs/c-api.md").read_text())[1]
    libraries = {
        "shared": [f"-L{build_dir}", "-lkiln", f"-Wl,-rpath,{build_dir}"],
        "static": [build_dir / "libkiln.a", *documented.split()],
    }[linking]
    program = tmp_path / "embed"
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    subprocess.run(
        ["cc", *strict, "examples/embed.c", "-Iinclude", *libraries, "-o", program],
        cwd=ROOT,
        check=True,
    )
    printed = subprocess.check_output([program, ROOT / "examples/digits/digits.onnx"], text=True)
    assert printed.startswith("It is a 7,")
    assert "Conv" in printed
