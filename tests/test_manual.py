"""The manual's examples run as they are written, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

import leadline

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
WITH_EXAMPLES = ["getting-started", "studies", "your-own-problem", "your-own-agent"]


def blocks(name):
    return re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / f"{name}.md").read_text(), re.DOTALL)


def run_examples(examples, tmp_path):
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        # The examples train so briefly that compiling is most of their time, in every worker.
        "LOKY_MAX_CPU_COUNT": "1",
        "XLA_FLAGS": f"{os.environ['XLA_FLAGS']} --xla_backend_optimization_level=0",
    }
    for language, code in examples:
        named = re.match(r"# ([\w-]+\.\w+)\n", code)
        file = tmp_path / (named[1] if named else "example")
        file.write_text(code)
        program = {"python": [sys.executable], "sh": ["sh", "-e"]}.get(language)
        if program and (not named or "__main__" in code):
            done = subprocess.run(
                [*program, file],
                cwd=tmp_path,
                env=environment,
                capture_output=True,
                text=True,
                check=False,
            )
            assert done.returncode == 0, f"{code}\n{done.stderr}"
    return list(tmp_path.glob("*/runs/*.parquet"))


@pytest.mark.slow
@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_examples_run(name, tmp_path):
    assert run_examples(blocks(name), tmp_path)


@pytest.mark.slow
def test_the_tutorial_goes_from_no_budget_to_a_service_without_jax(tmp_path):
    pytest.importorskip("onnxruntime")
    alone = """
import sys, service
service.Pilot()([20, 30])
assert not {"jax", "leadline", "gymnasium", "onnx"} & sys.modules.keys()
"""
    run_examples([*blocks("tutorials/solve"), ("python", alone)], tmp_path)

    (run,) = leadline.load(tmp_path / "leadline-results").to_dict("records")
    assert run["doubling"] and run["confirmed_return"] >= 380
    assert (tmp_path / "pilot.onnx").stat().st_size < 200_000


@pytest.mark.slow
def test_the_tutorial_compares_three_agents_and_draws_them(tmp_path):
    run_examples(blocks("tutorials/compare"), tmp_path)

    assert leadline.load(tmp_path / "mountain-car")["agent"].nunique() == 3
    assert (tmp_path / "greedy.pdf").exists()


def test_the_reference_has_every_public_name_and_no_other():
    named = re.findall(r":: leadline\.(\w+)", (ROOT / "docs" / "reference.md").read_text())

    assert set(named) == {name for name in leadline.__all__ if not name.startswith("_")}


def test_the_subclass_with_a_count_bonus_passes_its_check_and_finds_the_reward(tmp_path):
    run_examples(blocks("your-own-agent")[:1], tmp_path)

    (run,) = leadline.load(tmp_path / "leadline-results").to_dict("records")
    assert (run["agent.n_step"], run["discovered"]) == (3, True)


@pytest.mark.slow
def test_the_example_of_pqn_solves_cartpole(tmp_path):
    run_examples(blocks("your-own-agent")[2:3], tmp_path)

    (run,) = leadline.load(tmp_path / "leadline-results").to_dict("records")
    assert run["agent"].endswith("PQN") and run["final_greedy_return"] >= 475  # Gymnasium's bar.


@pytest.mark.parametrize(
    ("name", "index", "most"),
    [
        ("your-own-problem", 0, 10),
        ("your-own-agent", 0, 39),
        ("your-own-agent", 1, 60),
        ("your-own-agent", 2, 99),
    ],
)
def test_the_first_examples_are_short_and_use_only_public_names(name, index, most):
    code = blocks(name)[index][1]

    assert len(code.splitlines()) <= most
    assert set(re.findall(r"leadline\.(\w+)", code)) <= set(leadline.__all__)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target
