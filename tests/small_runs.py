"""Runs that take a fraction of a second, and a user's environment to run them on."""

import json
from pathlib import Path

import lightsearch

SMALL_SETTINGS = {
    "threads": 1,
    "quiet": True,
    "strength_share": 0,
    "selfplay.games": 4,
    "selfplay.moves": 4,
    "search.simulations": 2,
    "learner.batch": 16,
    "learner.samples_per_step": 1,
    "network.width": 8,
    "budget.steps": 32,
}
ENVIRONMENT_SOURCE = '''
import gymnasium
import numpy as np

GOAL_REWARD = 1.0


class Walk(gymnasium.Env):
    """Walk to the right."""

    action_space = gymnasium.spaces.Discrete(2)
    observation_space = gymnasium.spaces.Box(-9, 9, (1,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.position = 0
        return np.float32([0]), {}

    def step(self, action):
        self.position += 2 * action - 1
        return np.float32([self.position]), GOAL_REWARD * (self.position == 2), abs(self.position) == 2, False, {}
'''


def train_agent(**settings):
    return lightsearch.train(**SMALL_SETTINGS | {"env": "tic_tac_toe", "out": "run"} | settings)


def get_language_settings():
    """Write a tiny model and its task to the working directory, and return the settings that name them."""
    from language import digits_model, save

    if not Path("base").exists():
        save(Path("base"), *digits_model(learns=True))
        rows = [{"question": f"Question {number}?", "answer": 2} for number in range(12)]
        Path("rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return {"model": "base", "task": "rows.jsonl", "max_tokens": 4, "precision": "float32", "threads": 1, "quiet": True}


def train_language_model(**settings):
    defaults = {"algo": "grpo", "out": "run", "budget.steps": 2, "held_out.problems": 2, "learner.problems": 2}
    return lightsearch.train(**get_language_settings() | defaults | settings)


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}
