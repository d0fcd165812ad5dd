"""Points the tests of the program at one build: the folder that KILN_BUILD names, or build/."""

import os
import subprocess
from pathlib import Path

import pytest

import zoo  # noqa: F401 (turns the peers' telemetry off before any test imports them)

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / os.environ.get("KILN_BUILD", "build")

# No test, and no program that one starts, touches the user's own cache.
os.environ["KILN_WEIGHT_CACHE"] = "off"
# Nor does any depend on which plugins happen to be installed: those that need one name its folder.
os.environ["KILN_PLUGIN_PATH"] = ""


@pytest.fixture(scope="session")
def build_dir():
    return BUILD


@pytest.fixture(scope="session")
def kiln_program():
    return BUILD / "kiln"


@pytest.fixture(scope="session")
def cli(kiln_program):
    """Runs the program to its end, checks the exit status, and returns the finished process."""

    def run(*arguments, status=0, **options):
        command = [kiln_program, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run
