"""An optimisation problem of your own, after mallocMuZero: which tensors go where in a small fast memory.

Step i of a program makes tensor i. It lives for some steps, takes up neighbouring units, and is read a few times.
In fast memory, its benefit is its size times its reads. A move gives the next tensor an offset, or leaves it out.

lightsearch train examples/memory.yaml out=runs/memory     learns to solve random programs
python examples/memory.py runs/memory                      compares it with first-fit and the optimum
lightsearch train examples/memory.yaml budget.minutes=1 "env_args.program=[[4,8,2],[3,6,5],[2,7,1],[5,3,8]]"
                                                           solves one [lifetime, size, reads] list: see best.json
"""

import sys
from typing import NamedTuple

import numpy as np
from scipy.optimize import milp

import lightsearch
from lightsearch.games import CHANCE

UNITS, LARGEST = 16, 8  # of the memory; of a lifetime, a size and a number of reads
LEAVE_OUT = UNITS
AT_LEAST = np.tri(LARGEST + 1, LARGEST, -1)  # row n starts with n ones


class State(NamedTuple):
    numbers: tuple  # lifetime, size and reads of each tensor in turn
    offsets: tuple = ()
    busy: tuple = (0,) * UNITS  # for how many more steps
    benefit: int = 0


class Memory:
    """Without a `program`, chance draws one of so many `tensors`, so that the agent learns to solve any."""

    players, num_actions, num_outcomes = 1, UNITS + 1, LARGEST

    def __init__(self, tensors=20, program=()):
        if any(len(tensor) != 3 or not set(tensor) <= set(range(1, LARGEST + 1)) for tensor in program):
            raise ValueError(f"a program lists [lifetime, size, reads], each from 1 to {LARGEST}")
        self.given, self.tensors = tuple(number for tensor in program for number in tensor), len(program) or tensors
        self.max_moves = 4 * self.tensors

    def initial(self):
        return State(self.given)

    def player(self, state):
        return CHANCE if len(state.numbers) < 3 * self.tensors else 0

    def probabilities(self, state):
        return [1 / LARGEST] * LARGEST

    def legal(self, state):
        if self.player(state) == CHANCE:
            return range(LARGEST)
        if len(state.offsets) == self.tensors:
            return []
        size = state.numbers[3 * len(state.offsets) + 1]
        busy = (*state.busy, 1)  # only the ends of a gap are offered: its middle would split it
        ends = (at for at in range(UNITS - size + 1) if busy[at - 1] or busy[at + size])
        return [at for at in ends if not any(busy[at : at + size])] + [LEAVE_OUT]

    def next(self, state, action):
        if self.player(state) == CHANCE:
            return State((*state.numbers, action + 1))
        lifetime, size, reads = state.numbers[3 * len(state.offsets) :][:3]
        busy, size = [steps and steps - 1 for steps in state.busy], size * (action != LEAVE_OUT)
        busy[action : action + size] = [lifetime - 1] * size
        return State(state.numbers, (*state.offsets, action), tuple(busy), state.benefit + size * reads)

    def returns(self, state):
        return state.benefit

    def observation(self, state):
        """The memory, the next few tensors, and the benefit of all that are left."""
        left = state.numbers[3 * len(state.offsets) :]
        soon = (left + (0,) * 3 * LARGEST)[: 3 * LARGEST]
        benefits = [size * reads / 32 for size, reads in zip(left[1::3], left[2::3], strict=True)] + [0] * LARGEST
        return np.concatenate([AT_LEAST.take(state.busy + soon, 0).ravel(), benefits[:LARGEST], [sum(benefits) / 4]])

    def move_name(self, state, action):
        if self.player(state) == CHANCE:
            return f"{('lifetime', 'size', 'reads')[len(state.numbers) % 3]} {action + 1}"
        return f"tensor {len(state.offsets)} " + ("left out" if action == LEAVE_OUT else f"at {action}")

    def render(self, state):
        """A row for each step, with each tensor's number in its units."""
        grid = np.full((self.tensors + LARGEST, UNITS), "  .", object)
        for i, at in enumerate(state.offsets):
            grid[i : i + state.numbers[3 * i], at : at + state.numbers[3 * i + 1]] = f"{i:3}"
        return "\n".join(map("".join, grid))


def first_fit(program, keys):
    """The benefit when tensors, in falling order of keys, each take the lowest offset that is free for life."""
    taken, benefit = np.zeros((len(program) + LARGEST, UNITS), bool), 0
    for i in np.argsort(-keys, kind="stable"):
        lifetime, size, reads = program[i]
        for at in range(UNITS - size + 1):
            if not (cells := taken[i : i + lifetime, at : at + size]).any():
                cells[:], benefit = True, benefit + size * reads
                break
    return benefit


def optimum(program):
    """By integer programming: a variable for each tensor and offset; no cell, and no tensor, is used twice."""
    uses, benefits = [], []
    for i, (lifetime, size, reads) in enumerate(program):
        for at in range(UNITS - size + 1):
            uses.append(np.zeros((len(program) + LARGEST, UNITS + 1)))
            uses[-1][i : i + lifetime, at : at + size] = uses[-1][i, UNITS] = 1
            benefits.append(size * reads)
    once = np.reshape(uses, (len(uses), -1)).T, 0, 1
    return round(-milp(-np.array(benefits), constraints=once, integrality=1, options={"mip_rel_gap": 0}).fun)


def solve(agent, programs, simulations=None):
    """The agent's benefit on each of programs [B, tensors, 3]."""
    positions = agent.rules.replay((programs.reshape(len(programs), -1) - 1).tolist())
    for _ in range(programs.shape[1]):
        positions = agent.rules.step(positions, agent.analyse(positions, simulations).action)
    return positions.returns


def compare(agent, count=100):
    """Each method's benefits on programs that training never drew."""
    programs = np.random.default_rng(0).integers(1, LARGEST + 1, (count, agent.rules.game.tensors, 3))
    lifetimes, sizes, reads = programs.transpose(2, 0, 1)
    orders = {"size": sizes, "benefit": sizes * reads, "benefit per cell": reads / lifetimes}
    benefits = {f"first-fit by {name}": list(map(first_fit, programs, keys)) for name, keys in orders.items()}
    benefits |= {"agent, no search": solve(agent, programs, 0), "agent": solve(agent, programs)}
    return {name: np.array(each) for name, each in (benefits | {"optimum": list(map(optimum, programs))}).items()}


if __name__ == "__main__":
    if len(sys.argv) > 1:
        agent, count = lightsearch.load(sys.argv[1], code=Memory), 100
    else:  # a glimpse
        agent, count = lightsearch.train(env=Memory, env_args={"tensors": 8}, budget={"steps": 5000}).agent(), 10
    benefits = compare(agent, count)
    for name, each in benefits.items():
        gaps = 100 * (1 - each / benefits["optimum"])
        margin = 1.96 * gaps.std() / count**0.5
        print(f"{name:30}{each.mean():7.1f}   {gaps.mean():4.1f}% ± {margin:.1f} below the optimum")
