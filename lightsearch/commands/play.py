from argparse import Namespace
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.text import Text

from lightsearch.agent import EnvironmentAgent, load
from lightsearch.commands.words import run_and_settings
from lightsearch.config.schema import assigned, within
from lightsearch.errors import InputError, unknown
from lightsearch.evaluation.table import Table
from lightsearch.evaluation.video import record
from lightsearch.reports.trajectory import find_render_failure, print_trajectory
from lightsearch.runs.checkpoint import find
from lightsearch.runs.progress import printable

_SEATS = {"first": 0, "second": 1, "none": None}


@dataclass
class PlaySettings:
    human: str | None = None
    simulations: int | None = within(None, 0, 2**24)
    video: str | None = None
    steps: int | None = within(None, 1, 2**62)
    seed: int | None = within(None, 0, 2**63 - 1)
    port: int = within(0, 0, 2**16 - 1)
    device: str = "auto"
    code: str | None = None


def _ask_human(table: Table) -> int | None:
    """A legal move, or None to leave."""
    moves = {name: action for action, name in table.moves().items()}
    while True:
        try:
            typed = " ".join(input(printable(f"Your move ({', '.join(moves)}; or quit): ")).split())
        except EOFError:
            return None
        matches = [typed] if typed in moves else [name for name in moves if name.lower() == typed.lower()]
        if len(matches) == 1:
            return moves[matches[0]]
        if typed.lower() in ("q", "quit", "exit"):
            return None
        print(f"{typed!r} is not a legal move here.")


def _in_the_terminal(table: Table, seat: int | None) -> dict[str, Any]:
    console, game = Console(markup=False, highlight=False, emoji=False, soft_wrap=True), table.game
    while True:
        dice = "".join(f"Chance: {name}\n" for name in table.latest_dice)
        board = Text(printable(f"{dice}\n{table.rules.render(game.positions.states[0])}\n"))
        board.highlight_regex(r"\b[Xx]\b", "bold red")
        board.highlight_regex(r"\b[Oo]\b", "bold yellow")
        console.print(board)
        if game.over[0]:
            print(table.ending(seat))
            return {"moves": game.moves[0], "finished": True, "first_player_return": float(game.positions.returns[0])}
        if table.player != seat:
            print(printable(f"The agent plays {table.opinion(result := table.search())}"))
            table.play(int(result.action[0]))
        elif (action := _ask_human(table)) is not None:
            table.play(action)
        else:
            print("Game abandoned.")
            return {"moves": game.moves[0], "finished": False}


def _in_a_browser(table: Table, seat: int | None, port: int) -> dict[str, Any]:
    from lightsearch.reports.web import PlayServer

    with PlayServer(table, seat, port) as server, suppress(KeyboardInterrupt):
        print(f"Open {server.url} to play. Ctrl-C ends it.", flush=True)
        server.serve_forever()
    return {"moves": table.game.moves[0], "finished": bool(table.game.over[0])}


def _film(agent: EnvironmentAgent, folder: str, settings: PlaySettings) -> dict[str, Any]:
    if settings.human not in (None, "none"):
        raise InputError(f"{agent.config.env} has no seat for a human: play records the agent")
    seed = int(np.random.default_rng().integers(10**6)) if settings.seed is None else settings.seed
    render_failure = find_render_failure(agent)
    if render_failure and settings.video:
        raise InputError(
            f"video={settings.video} cannot be recorded: {render_failure}. Omit video= to print the episode"
        )
    if render_failure:
        print(printable(f"The episode is shown as text, since there is no video: {render_failure}"))
        result = {"video": None} | print_trajectory(agent, seed, settings.simulations, settings.steps)
        heading = f"With seed={seed}"
    else:
        path = Path(settings.video).expanduser() if settings.video else find(folder).parent / f"episode-{seed}.gif"
        result = record(agent, path, seed, settings.simulations, settings.steps)
        heading = f"Saved {result['video']}"
    rest = "" if result["finished"] else ", before the episode's end (steps=N records more)"
    print(f"{heading}: a return of {result['return']:g} in {result['steps']:,} steps{rest}.")
    return result


def run(options: Namespace) -> dict[str, Any]:
    folder, given = run_and_settings(options.words)
    settings = assigned(PlaySettings(), given)
    if settings.port and not options.web:
        raise InputError("port is for --web")
    agent = load(folder, code=settings.code, device=settings.device)
    if isinstance(agent, EnvironmentAgent):
        if options.web:
            raise InputError(f"{agent.config.env} is an environment, which play records: leave out --web")
        return _film(agent, folder, settings)
    if settings.video or settings.steps:
        raise InputError("a game is played, not filmed: video and steps are for environments")
    if settings.simulations is None and not agent.config.model.learned:  # a learned model errs more the deeper it goes
        settings.simulations = 600
    human = settings.human or ("first" if agent.rules.players == 2 else "none")
    if human not in _SEATS:
        raise unknown("seat", human, _SEATS)
    if human == "second" and agent.rules.players == 1:
        raise InputError(f"{agent.rules.name} is a game for one: write human=first")
    table = Table(agent, settings.simulations, settings.seed)
    return _in_a_browser(table, _SEATS[human], settings.port) if options.web else _in_the_terminal(table, _SEATS[human])
