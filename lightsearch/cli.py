"""The command line. It imports a command only to run it, so that `--help` is instant."""

import argparse
import json
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module
from typing import NoReturn

from lightsearch.errors import InputError, LightsearchError, unknown

_COMMANDS = {
    "list": ("", "show the presets, algorithms, games and environments", ""),
    "train": (
        "[PRESET | FILE.yaml] [key=value ...]",
        "train an agent or a language model",
        """examples:
  lightsearch train connect_four
  lightsearch train connect_four out=runs/mine seed=1 budget.minutes=10
  lightsearch train env=openspiel:pentago algo=alphazero
  lightsearch train env=gym:Acrobot-v1 algo=efficientzero
  lightsearch train atari_cpu env=atari:Breakout
  lightsearch train env=my_file.py:MyGame budget.steps=1e6
  lightsearch train connect_four backend=ray workers=4
  lightsearch train treerl_tiny
  lightsearch train algo=treerl model=NAME task=my_problems.jsonl

--config shows every key. docs/configuration.md explains them, and docs/tuning.md those for language models.""",
    ),
    "resume": (
        "DIR [key=value ...]",
        "go on from a run's last checkpoint",
        """keys:
  budget.minutes=M, budget.steps=N   new totals for the whole run
  threads, device, resident, precision, checkpoint_seconds, strength_share
  backend=local|ray, workers=N       and backend.address again, if it used a cluster
  code=my_file.py                    if the run used your own file
  allow_code_change=true             go on although that code has changed, as after a bug fix
for a run of `reason`:
  limit, search, device, threads, batch, cache_megabytes, server, concurrency, timeout, retries, code""",
    ),
    "sweep": (
        "[PRESET | FILE.yaml] [key=value,value ...]",
        "train a grid of settings and seeds; run it again to go on",
        """examples:
  lightsearch sweep cartpole seed=0..4
  lightsearch sweep cartpole algo=muzero,efficientzero seed=0,1,2 out=runs/study

keys, besides those of train:
  out=DIR       default: runs/NAME-sweep
  workers=N     runs at a time; default: one for each core, or for each GPU
  backend=ray   with backend.address, backend.cpus and backend.gpus: see docs/scaling.md
  allow_code_change=true   go on although your own code has changed, as after a bug fix""",
    ),
    "eval": (
        "DIR [key=value ...]",
        "measure a trained agent on fresh episodes",
        """keys:
  episodes=N                   default: 200 of a game, 100 of an environment, 32 of Atari
  simulations=N                per move; default: the run's play.simulations
  seed=0, device=auto
  code=my_file.py              if the run used your own file
for games:
  opponent=random|mcts:N|DIR   default: mcts:1000 in a compiled game, else mcts:100
  prove=true|false             whether search proves wins and losses
  opening=N                    random first moves; default: enough to vary the games
for language models, only episodes (held-out problems), seed, device, code and:
  temperature=T                default: the run's held_out.temperature""",
    ),
    "play": (
        "DIR [key=value ...]",
        "play against a trained agent, watch it, or save a video of it",
        """keys:
  simulations=N             default: 600 with the real rules, else the run's play.simulations
  seed=N                    default: a new one each time
  device=auto
  code=my_file.py           if the run used your own file
for games:
  human=first|second|none   your seat; with none you watch
  port=N                    with --web; default: a free one
for environments:
  video=FILE.gif|FILE.mp4   default: DIR/episode-SEED.gif, or text if the environment cannot render
  steps=N                   the most to record; default: 2000 in a GIF, else the whole episode""",
    ),
    "report": (
        "DIR ... [key=value ...]",
        "write an HTML page of curves, times, settings and search trees",
        """DIR is a run, or a folder with runs in it.

keys:
  out=FILE          default: DIR/report.html for one folder, else report.html
  trees=3           of each language-model run; 0 leaves out all trees
  code=my_file.py   if the runs used your own file""",
    ),
    "compare": (
        "DIR ... [key=value ...]",
        "tell which settings are better, with tables and figures for a paper",
        """DIR is a run, or a folder with runs in it.

keys:
  out=comparison                 the folder for CSV files and figures
  episodes, simulations, opponent, device, code
                                 as for eval, which scores each run
  metric=NAME                    in place of that, a stored metric's last value; for losses and costs, lower is better
  batch=5 looks=5 alpha=0.05     the sequential test: seeds per look, looks, and its level
  games=N                        of each match in the round robin; 0 leaves it out
  unfinished=true                also runs that have not reached their budget""",
    ),
    "reason": (
        "[FILE.yaml] [key=value ...]",
        "search a language model's reasoning, and compare policies at equal tokens",
        """examples:
  lightsearch reason
  lightsearch reason prompt="What is 12 + 30?"
  lightsearch reason model=NAME task=gsm8k search=[chains,eptree,frontier] limit=100 budget.tokens=4000
  lightsearch reason model=NAME server=http://localhost:8000 task=my_problems.jsonl
  lightsearch reason task=my_problems.csv verifier=my_file.py:reward

--config shows every key, and docs/reasoning.md explains them.""",
    ),
    "export": (
        "DIR [key=value ...]",
        "write a language model's search trees as training data",
        """keys:
  format=sft|preference|steps   correct paths (the default), sibling pairs, or step values
  out=FILE                      default: DIR/exports/FORMAT.jsonl
  search=LABEL                  one policy's trees; default: all""",
    ),
    "check": (
        "GAME [env_args.NAME=VALUE ...]",
        "find what is wrong with a game or an environment",
        """examples:
  lightsearch check my_file.py:MyGame
  lightsearch check my_file.py:make_env
  lightsearch check env=gomoku env_args.size=9""",
    ),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def _overview() -> str:
    lines = [f"  {name:9}{summary}" for name, (_, summary, _) in _COMMANDS.items()]
    return "\n".join(
        [
            "usage: lightsearch COMMAND [...]\n\nTree search and model-based planning.\n\ncommands:",
            *lines,
            "\nStart with `lightsearch train connect_four`. `lightsearch COMMAND --help` tells more.",
        ]
    )


def _run(command: str, words: Sequence[str]) -> int:
    if command not in _COMMANDS:
        raise unknown("command", command, _COMMANDS)
    usage, summary, details = _COMMANDS[command]
    parser = _Parser(
        prog=f"lightsearch {command}",
        usage=f"%(prog)s {usage} [options]",
        description=summary,
        epilog=details,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("words", nargs="*", help=argparse.SUPPRESS)
    parser.add_argument("--json", action="store_true", help="print one JSON object on standard output")
    if command in ("train", "reason"):
        parser.add_argument("--config", action="store_true", help="print the resolved settings and stop")
    if command == "play":
        parser.add_argument("--web", action="store_true", help="play a game in a browser, on this machine only")
    options = parser.parse_intermixed_args(words)
    with redirect_stdout(sys.stderr if options.json else sys.stdout):
        result = import_module(f"lightsearch.commands.{command}").run(options)
    if options.json and result is not None:  # under torchrun, only the first process has one
        print(json.dumps(result))
    return 1 if command in ("check", "sweep") and result.get("problems") else 0


def main(arguments: Sequence[str] | None = None) -> int:
    command, *words = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if command in ("-h", "--help", "help"):
        print(_overview())
        return 0
    if command == "--version":
        print(import_module("importlib.metadata").version("lightsearch"))
        return 0
    try:
        return _run(command, words)
    except BrokenPipeError:
        return 141
    except (LightsearchError, OSError, MemoryError) as error:
        for note in getattr(error, "__notes__", ()):  # a worker's traceback
            print(note, file=sys.stderr)
        print(f"lightsearch: error: {' '.join(str(error).splitlines()) or 'out of memory'}", file=sys.stderr)
        return getattr(error, "exit_status", 1)
    except KeyboardInterrupt:
        return 130
