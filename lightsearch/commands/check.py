import dataclasses
from argparse import Namespace
from typing import Any

from lightsearch.commands.words import subject_and_settings
from lightsearch.config.code import Code, find_game
from lightsearch.config.compose import compose
from lightsearch.errors import InputError, unknown
from lightsearch.games.check_environment import check


def run(options: Namespace) -> dict[str, Any]:
    game, settings = subject_and_settings(options.words)
    if not (game := settings.pop("env", game)):
        raise InputError("name a game, as in: lightsearch check my_file.py:MyGame")
    if strangers := [key for key in settings if not key.startswith("env_args")]:
        raise unknown("setting", strangers[0], ["env", f"env_args.{strangers[0]}"])
    code = Code()
    config = compose(None, settings | {"env": game, "algo": "muzero"}, code)
    report = check(find_game(config.env, code), config.env_args)
    for key, value in report.facts.items():
        print(f"{key.replace('_', ' '):19}{round(value, 2) if isinstance(value, float) else value}")
    for label, findings in (("note", report.notes), ("problem", report.problems)):
        for finding in findings:
            print(f"{label}: {finding}")
    if not report.problems:
        print("No problem found.")
    return dataclasses.asdict(report)
