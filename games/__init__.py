"""The problems: games, whose `Rules` can be searched, and `Environments`, which can only be stepped."""

from lightsearch.games.catalogue import BUILT_IN, make_environments, make_rules
from lightsearch.games.check import check_game
from lightsearch.games.connect_four import ConnectFour
from lightsearch.games.environments import Environments, Observed
from lightsearch.games.episodes import Episodes
from lightsearch.games.game_2048 import Game2048
from lightsearch.games.gomoku import Gomoku
from lightsearch.games.othello import Othello
from lightsearch.games.reasoning.problem import Problem
from lightsearch.games.reasoning.tasks import ReasoningTask, load_task
from lightsearch.games.reasoning.verifiers import MathVerifier, Verdict, Verifier, make_verifier, verify_math
from lightsearch.games.rules import CHANCE, OVER, Positions, Rules
from lightsearch.games.tic_tac_toe import TicTacToe

__all__ = [
    "BUILT_IN",
    "CHANCE",
    "OVER",
    "ConnectFour",
    "Environments",
    "Episodes",
    "Game2048",
    "Gomoku",
    "MathVerifier",
    "Observed",
    "Othello",
    "Positions",
    "Problem",
    "ReasoningTask",
    "Rules",
    "TicTacToe",
    "Verdict",
    "Verifier",
    "check_game",
    "load_task",
    "make_environments",
    "make_rules",
    "make_verifier",
    "verify_math",
]
