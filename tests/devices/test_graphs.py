"""What only a device apart from the host can show: that the host does not wait, and that graphs stay right."""

import sys
import warnings
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from torch import nn

from lightsearch.devices.graphs import HostWatch, Replayed
from lightsearch.mcts import PUCT, Gumbel, Prediction


@contextmanager
def counting_waits(counts):
    if card := sys.modules.get("card"):
        before = card.state.waits
        yield
        counts.append(card.state.waits - before)
        return
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            yield
    finally:
        torch.cuda.set_sync_debug_mode("default")
    counts.append(sum("synchronizing" in str(each.message) for each in caught))


class Plain(nn.Module):
    """A user's module, which says nothing of devices."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.moves, self.dynamics, self.head = nn.Embedding(5, 8), nn.Linear(8, 8), nn.Linear(8, 6)
        self.sharpness, self.calls = 1.0, 0

    def start(self, states):
        outputs = self.head(states)
        return states, Prediction(self.sharpness * outputs[:, :5], outputs[:, 5], discount=0.9)

    def step(self, states, actions):
        self.calls += 1
        return self.start(self.dynamics(states + self.moves(actions)).tanh())


def roots(device):
    return torch.linspace(-1, 1, 24).view(3, 8).to(device)


@pytest.mark.parametrize("policy", [PUCT(), Gumbel()])
def test_a_plain_module_is_searched_from_a_graph_and_no_simulation_waits(gpu, policy):
    model, waits = Plain().to(gpu), []
    for simulations in (5, 5, 60):
        with counting_waits(waits):
            result = policy.search(model, roots(gpu), seed=0, simulations=simulations)
    assert waits[1] == waits[2] > 0 and model.calls == 3 * 2
    assert (result.visits == policy.search(Plain(), roots("cpu"), seed=0, simulations=60).visits).all()


def test_labels_of_numpys_keep_the_tree_on_the_host(gpu):
    class Named(Plain):
        def start(self, states):
            states, prediction = super().start(states)
            prediction.actions = np.tile(list("abcde"), (len(states), 1))
            return states, prediction

        def step(self, states, names):
            return super().step(states, torch.tensor([ord(name) - ord("a") for name in names]).to(gpu))

    expected = PUCT(20).search(Plain(), roots("cpu"), seed=0).action
    assert list(PUCT(20).search(Named().to(gpu), roots(gpu), seed=0).action) == ["abcde"[a] for a in expected]


def test_a_model_that_changes_between_searches_is_searched_as_it_is_now(gpu):
    ours, theirs = Plain().to(gpu), Plain()
    PUCT(20).search(ours, roots(gpu), seed=0)
    for model in (ours, theirs):
        torch.manual_seed(1)
        model.sharpness, model.head = 9.0, nn.Linear(8, 6).to(model.head.weight.device)
    assert (
        PUCT(20).search(ours, roots(gpu), seed=0).visits == PUCT(20).search(theirs, roots("cpu"), seed=0).visits
    ).all()


@pytest.mark.parametrize("inference", [False, True])
@pytest.mark.parametrize(
    ("work", "involves_host"),
    [
        (lambda x: x.sum().item(), True),
        (lambda x: bool(x[0] > 0), True),
        (lambda x: x.sum().cpu(), True),
        (lambda x: x[x > 0], True),
        (lambda x: x.nonzero(), True),
        (lambda x: x + torch.ones(3).to(x.device), True),
        (lambda x: x + torch.tensor(2.0, device=x.device), True),
        (lambda x: torch.where(x > 0, x * 2, 0.0)[x.long()].to(torch.float64), False),
        (lambda x: nn.functional.one_hot(x.long(), 3), False),
    ],
)
def test_work_that_involves_the_host_is_noticed(gpu, work, involves_host, inference):
    values = torch.arange(3.0).to(gpu)
    with torch.inference_mode(inference), HostWatch() as watch:
        work(values)
    assert bool(watch.found) == involves_host


@pytest.mark.filterwarnings("ignore:going on without a CUDA graph")
def test_a_capture_that_fails_costs_no_call_and_harms_no_later_one(gpu):
    total = torch.zeros(1, device=gpu)

    def waiting():
        total.add_(1)
        torch.get_device_module(gpu).synchronize()

    for work in (waiting, lambda: total.add_(10)):
        replayed = Replayed(gpu)
        for _ in range(4):
            replayed(work, None)
    assert total.item() == 44 and np.isfinite(torch.rand(1, device=gpu).item())
