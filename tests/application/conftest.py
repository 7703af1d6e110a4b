import pytest

import lightsearch
from lightsearch.cli import main


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capsys):
    """Runs a command line, and returns (exit status, standard output, standard error)."""

    def run(*words):
        return main([str(word) for word in words]), *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def tic_tac_toe(tmp_path_factory):
    """The preset, trained for a fixed number of steps."""
    out = tmp_path_factory.mktemp("runs") / "tic_tac_toe"
    return lightsearch.train("tic_tac_toe", out=out, budget={"steps": 300_000}, threads=1, quiet=True)
