"""The package as it ships: its wheel, layers, examples and documentation."""

import ast
import dataclasses
import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile

import pytest
from language import digits_model, require_smol, save
from shared_data import ROOT

from lightsearch.cli import main
from lightsearch.config.schema import Config, flatten
from lightsearch.reasoning.config import ReasonConfig
from lightsearch.tuning.config import TuningConfig

MAPPED = ("mcts", "games", "world_models", "configs")


def test_the_wheel_of_a_checkout_without_links_holds_every_source_file_and_runs_beside_namesakes(tmp_path):
    source, expected = tmp_path / "source", set()
    for folder in ("lightsearch", *MAPPED):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__", *MAPPED))
        files = [path.relative_to(source).as_posix() for path in (source / folder).rglob("*.*")]
        expected |= {f"lightsearch/{name}" if folder in MAPPED else name for name in files}
    for folder in MAPPED:
        (source / "lightsearch" / folder).write_text(f"../{folder}")  # what git makes of a link on Windows
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True)
    with zipfile.ZipFile(next((source / "dist").iterdir())) as wheel:
        assert {name for name in wheel.namelist() if name.startswith("lightsearch/")} == expected
        wheel.extractall(installed := tmp_path / "installed")

    (own := tmp_path / "own").mkdir()
    for name in ("mcts.py", "games.py", "world_models.py", "configs/__init__.py", "configs/preset/tic_tac_toe.yaml"):
        (own / name).parent.mkdir(exist_ok=True)
        (own / name).write_text("raise SystemExit('not ours')")
    script = (
        "import lightsearch as ls; assert 'installed' in ls.__file__; "
        "run = ls.train(env='gym:CartPole-v1', budget={'steps': 200}); ls.evaluate(run, episodes=2); ls.report(run)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=own, env=os.environ | {"PYTHONPATH": str(installed)}, check=True)


@pytest.mark.parametrize(("folder", "others"), [("mcts", []), ("games", []), ("world_models", ["mcts", "games"])])
def test_imports_point_one_way(folder, others):
    nodes = [node for path in (ROOT / folder).rglob("*.py") for node in ast.walk(ast.parse(path.read_bytes()))]
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert {name.split(".")[1] for name in modules if "lightsearch" in name} <= {
        folder,
        "devices",
        "jit",
        "errors",
        "extras",
        "signatures",
        *others,
    }


def test_the_commands_in_the_docs_are_accepted(capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    pages = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "README.md", *ROOT.glob("docs/*.md")))
    lines = re.findall(r"^lightsearch ((?:train|reason)\b.*)", pages.replace("\\\n", ""), re.MULTILINE)
    lines = [line for line in lines if not re.search(r"\.py:|\.yaml", line.partition("#")[0])]
    assert len(lines) > 20
    for line in lines:
        assert main([*shlex.split(line, comments=True), "--config"]) == 0, (line, capsys.readouterr().err)


def test_the_links_in_the_docs_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in titles], (page.name, anchor)


def test_the_model_example_solves_nim():
    output = subprocess.check_output([sys.executable, ROOT / "examples" / "own_model.py"], text=True)
    assert output.count("takes [1 2 3 2]") == 2


def test_the_hex_example_passes_the_checker(capsys):
    assert main(["check", f"{ROOT}/examples/hex.py:Hex"]) == 0
    assert "note" not in capsys.readouterr().out


def test_the_puzzle_example_is_solved():
    output = subprocess.check_output([sys.executable, ROOT / "examples" / "frontier_on_a_puzzle.py"], text=True)
    assert re.findall(r"(\d+) solved", output) == ["23", "57", "100"]


def test_the_example_of_game_policies_on_steps_runs(tmp_path):
    command = [sys.executable, ROOT / "examples" / "gumbel_over_steps.py", save(tmp_path, *digits_model())]
    assert re.findall(r"(\w+) takes step [012]", subprocess.check_output(command, text=True)) == ["PUCT", "Gumbel"]


@pytest.mark.parametrize(
    ("names", "settings"),
    [
        ("configuration", Config()),
        ("reasoning tasks grading", ReasonConfig()),
        ("reasoning tasks grading tuning", TuningConfig()),
    ],
)
def test_every_setting_is_documented(names, settings):
    page = "".join((ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8") for name in (*names.split(), "scaling"))
    keys = {key.split(".")[0] if key.startswith("play.") else key for key in flatten(dataclasses.asdict(settings))}
    assert [key for key in keys if not re.search(f"`{key}[`=]", page)] == []


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        *(f"docs/{path.name}" for path in sorted(ROOT.glob("docs/*.md")) if b"```python" in path.read_bytes()),
    ],
)
def test_the_python_in_the_docs_runs(page, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    if page in ("docs/reasoning.md", "docs/sequences.md", "docs/tuning.md", "docs/your_own.md"):
        require_smol()
    (tmp_path / "page.py").write_text("\n".join(blocks), encoding="utf-8")
    subprocess.run([sys.executable, "page.py"], cwd=tmp_path, check=True)
