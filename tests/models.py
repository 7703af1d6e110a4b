"""Small models whose right answers are known."""

import functools

import numpy as np
import torch

from lightsearch.games import CHANCE, OVER
from lightsearch.mcts import Prediction
from lightsearch.world_models import NetworkModel


class RandomTree:
    """A game tree in tables, with masks, repeated turns, endings and, if asked, chance. States are node numbers."""

    def __init__(self, seed, width=4, depth=4, chance=0.0, rewards=True, exact=False):
        rng = np.random.default_rng(seed)
        size = sum(width**level for level in range(depth + 1))
        self.width, self.exact, self.calls = width, exact, []
        self.legal = rng.random((size, width)) < 0.7
        self.legal[np.arange(size), rng.integers(width, size=size)] = True
        self.logits = rng.normal(size=(size, width)).astype(np.float32)
        self.value = rng.uniform(-1, 1, size).astype(np.float32)
        self.discount = rng.choice([-1.0, 1.0, 0.0], size, p=[0.6, 0.3, 0.1])
        self.discount[-(width**depth) :] = 0
        self.discount[: width + 1] = np.where(np.arange(width + 1) % 2, -1, 1) if depth > 1 else 0
        self.chance = (rng.random(size) < chance) & (np.arange(size) > width)
        self.reward = rng.uniform(-1, 1, size) if rewards else rng.integers(-1, 2, size) * (self.discount == 0)
        if not rewards:
            self.value_range = (-1, 1)

    def start(self, nodes):
        nodes = np.asarray(nodes)
        fields = (self.logits, self.value, self.reward, self.discount, self.legal, self.chance)
        return nodes, Prediction(*(field[nodes] for field in fields))

    def step(self, nodes, actions):
        assert self.legal[nodes, actions].all() and (self.discount[nodes] != 0).all()
        self.calls.append(len(nodes))
        return self.start(nodes * self.width + actions + 1)

    def true_q(self, node, action):
        child = node * self.width + action + 1
        return self.reward[child] + (self.discount[child] and self.discount[child] * self.true_value(child))

    def true_value(self, node):
        actions = np.flatnonzero(self.legal[node])
        q = [self.true_q(node, action) for action in actions]
        return np.average(q, weights=np.exp(self.logits[node, actions])) if self.chance[node] else max(q)


class Fixed:
    """Endless, with the same prediction everywhere. The state counts moves."""

    def __init__(self, logits, **fields):
        self.logits, self.fields, self.calls = np.array(logits, float), fields, []

    def start(self, depths):
        rows = len(depths)
        fields = {name: np.repeat([value], rows, 0) for name, value in ({"value": 0.0} | self.fields).items()}
        return np.asarray(depths), Prediction(np.tile(self.logits, (rows, 1)), **fields)

    def step(self, depths, actions):
        self.calls.append(len(depths))
        return self.start(depths + 1)


class Tables:
    """Predictions in tensors on a device, where the tree lies too. children: [nodes, A]."""

    tree_on_device = True

    def __init__(self, device, children, *fields, **attributes):
        self.children, *self.fields = (torch.tensor(np.array(each)).to(device) for each in (children, *fields))
        vars(self).update(attributes, calls=0)

    @classmethod
    def of(cls, tree, device):
        children = np.arange(len(tree.value))[:, None] * tree.width + np.arange(1, tree.width + 1)
        fields = tree.logits, tree.value, tree.reward, tree.discount, tree.legal, tree.chance
        return cls(device, children, *fields, exact=tree.exact, value_range=getattr(tree, "value_range", None))

    def start(self, nodes):
        nodes = torch.as_tensor(nodes).to(self.children.device)
        return nodes, Prediction(*(field[nodes] for field in self.fields))

    def step(self, nodes, actions):
        self.calls += 1
        return self.start(self.children[nodes, actions])


def ignorant_model(rules):
    """The rules, with even priors and values of 0."""

    def evaluator(observations, wanted):
        return np.zeros((len(wanted), rules.num_actions), np.float32), np.zeros(len(wanted), np.float32)

    return NetworkModel(rules, evaluator)


def minimax(rules):
    """A function from a tuple of moves to the first player's return under perfect play."""
    known = {}

    def solve(position):
        key = position.states.tobytes() if rules.compiled else (str(position.states[0]), position.player[0])
        if key not in known:
            known[key] = position.returns[0]
            if position.player[0] != OVER:
                actions = np.flatnonzero(position.legal[0])
                values = [solve(rules.step(position, [action])) for action in actions]
                best = min if position.player[0] == 1 else max
                by_chance = position.player[0] == CHANCE
                known[key] = np.dot(position.odds[0, actions], values) if by_chance else best(values)
        return known[key]

    return functools.cache(lambda moves: solve(rules.replay([moves])))
