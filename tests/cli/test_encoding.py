import io
import json
import os
import subprocess
import sys

import pytest
from support import COMMAND

from leadline.cli import main

COUNTS = "agent,ensemble_size,hardness,discoveries,runs\n猫é,2,3,20,32\n猫é,4,8,9,32\n"
NAMES = ["dqn", "prior-dqn", "bayesian-dqn", "hyper-agent", "deep-sea", "scaling-study"]
COMMANDS = ["run", "sweep", "reproduce", "evaluate", "list", "fit", "plan", "sensitivity"]


@pytest.fixture(params=["cp1252", "ascii", "cp437", "shift_jis"])
def printed(request, monkeypatch, tmp_path):
    """Runs a command with streams like Python's own, and returns its status and both outputs."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        out = io.TextIOWrapper(io.BytesIO(), request.param, write_through=True)
        err = io.TextIOWrapper(io.BytesIO(), request.param, "backslashreplace", write_through=True)
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as stop:
            patch.setattr(sys, "argv", ["leadline", *words])
            patch.setattr(sys, "stdout", out)
            patch.setattr(sys, "stderr", err)
            main()
        # Typer takes ASCII for a mistake, and writes UTF-8 there.
        encoding = request.param.replace("ascii", "utf-8")
        return stop.value.code, *(s.buffer.getvalue().decode(encoding) for s in (out, err))

    return run


def test_help_and_lists_print(printed):
    lines = [["--help"], ["list"], *([c, "--help"] for c in COMMANDS)]
    for words in [*lines, *(["list", name] for name in NAMES)]:
        status, out, _ = printed(*words)
        assert status == 0 and out


def test_results_print_as_text_and_as_json(printed, tmp_path):
    (tmp_path / "counts.csv").write_text(COUNTS, encoding="utf-8")

    status, out, _ = printed("fit", "counts.csv")
    assert status == 0 and out.split()[2] in ("ψ", r"\u03c8")
    assert printed("plan", "counts.csv", "--hardness", "5")[0] == 0
    assert json.loads(printed("fit", "counts.csv", "--json")[1])["fits"][0]["agent"] == "猫é"


def test_notes_and_errors_print(printed):
    status, _, err = printed("reproduce", "bayesian-dqn", "--quick", "--dry-run")
    assert status == 0 and ("and ε vary" in err or r"and \u03b5 vary" in err)
    status, _, err = printed("list", "ψ")
    assert status == 2 and ("'ψ'" in err or r"'\u03c8'" in err)
    status, _, err = printed("evaluate", "agent.npz", "--episodes", "0")
    assert status == 2 and any(power in err for power in ("2³¹", r"2\xb3\xb9"))


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
@pytest.mark.slow
def test_a_run_with_a_progress_bar_prints_in_a_real_process(encoding, tmp_path):
    words = "run prior-dqn deep-sea --preset scaling-study --episodes 100 --out ψ猫"
    done = subprocess.run(
        [*COMMAND, *words.split()],
        cwd=tmp_path,
        env=os.environ | {"PYTHONIOENCODING": encoding, "FORCE_COLOR": "1", "TERM": "xterm"},
        capture_output=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    assert b"Store: " in done.stdout
    assert "%" in done.stderr.decode(encoding) and b"\\u" not in done.stderr
