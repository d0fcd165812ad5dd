"""The command line itself: help, and what is said about mistakes."""

import re
import subprocess

import pytest

COMMANDS = ["serve", "run", "bench", "explain", "info", "check"]


def test_the_overview_lists_every_command(cli):
    overview = cli("--help").stdout
    assert re.findall(r"^  (\w+)  +[A-Z]", overview, re.MULTILINE) == COMMANDS
    assert cli("help").stdout == cli(status=2).stderr == overview


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples_that_use_only_its_options(cli, command):
    text = cli(command, "--help").stdout
    assert cli("help", command).stdout == cli(command, "model.onnx", "-h").stdout == text
    assert max(map(len, text.splitlines())) <= 80
    options, examples = text.split("Examples:")
    calls = re.findall(rf"^  (?:\w+=\S+ )?kiln {command}([^|#\n]*)", examples, re.MULTILINE)
    assert calls
    assert set(re.findall(r"--[\w-]+", " ".join(calls))) <= set(re.findall(r"--[\w-]+", options))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("explian m", "unknown command 'explian'; did you mean 'explain'?"),
        ("benchmark m", "did you mean 'bench'?"),
        ("zzz", "unknown command 'zzz'\n"),
        ("bench m --thread 2", "unknown option '--thread'; did you mean --threads?"),
        ("bench m -json", "did you mean --json?"),
        ("run m --output_dir=x", "did you mean --output-dir?"),
        ("bench m --threads", "--threads needs a value: --threads N"),
        ("bench m --threads --json", "--threads needs a value"),
        ("bench m --threads 0", "--threads takes a whole number from 1 to 1024, not '0'"),
        ("bench m --threads=1.5", "not '1.5'"),
        ("bench m --seconds nan", "--seconds takes a number from 0 to 86400, not 'nan'"),
        ("bench m --json=yes", "--json takes true, false or no value"),
        ("bench m --seconds 1 --seconds 2", "--seconds is given more than once"),
        ("bench m n", "unexpected argument 'n' after the model 'm'"),
        ("run", "no model is given: kiln run MODEL"),
    ],
)
def test_a_usage_error_names_the_cause(cli, arguments, message):
    done = cli(*arguments.split(), status=2)
    assert message in done.stderr
    assert "--help" in done.stderr
    assert not done.stdout


def test_arguments_after_two_dashes_are_not_options(cli, tmp_path):
    assert "'--help'" in cli("info", "--", "--help", status=1, cwd=tmp_path).stderr


def test_info_describes_the_machine(cli, monkeypatch):
    monkeypatch.setenv("KILN_MAX_ISA", "portable")
    lines = cli("info", "--threads", 3).stdout.split("\n\n")[0].splitlines()
    facts = dict(re.split(r"  +", line, maxsplit=1) for line in lines)
    assert cli("--version").stdout == f"kiln {facts['Version']}\n"
    assert (facts["Instruction set"], facts["Threads"]) == ("portable", "3")
    assert facts["CPU"]


def test_output_that_cannot_be_written_is_a_failure(kiln_program):
    with open("/dev/full", "w") as full:
        done = subprocess.run([kiln_program, "info"], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1
    assert b"cannot write to standard output" in done.stderr
