"""The forms that a model may take, and the errors for those that it may not."""

import os
import shutil
import subprocess
import sys
from collections import namedtuple
from pathlib import Path

import numba
import numpy as np
import pytest
import torch
from models import Fixed, RandomTree

import lightsearch
from lightsearch.errors import InputError, NotFiniteError
from lightsearch.mcts import PUCT, CompiledStep, Gumbel, Prediction

Pair = namedtuple("Pair", "node extra")
FORMS = {
    "tensor": (torch.from_numpy, torch.Tensor.numpy),
    "float tensor": (
        lambda x: torch.tensor(x, dtype=torch.float64 if x.max() > 1 else torch.float32),
        lambda x: x.long().numpy(),
    ),
    "tuple": (lambda x: (x, np.ones((len(x), 2, 3))), lambda state: state[0]),
    "named": (lambda x: Pair(x, {"h": torch.ones(len(x), dtype=torch.bfloat16)}), lambda state: state.node),
    "objects": (
        lambda x: np.array([{"n": n} for n in x]),
        lambda state: np.array([each["n"] for each in state]),
    ),
    "widening text": (lambda x: np.array([str(n) for n in x]), lambda state: state.astype(int)),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_state_gives_the_same_search(form):
    inner, (wrap, unwrap) = RandomTree(1), FORMS[form]
    weight = torch.ones((), requires_grad=True)

    class Wrapped:
        def start(self, nodes):
            nodes, prediction = inner.start(nodes)
            prediction.value = torch.from_numpy(prediction.value)[:, None] * weight
            prediction.logits = torch.from_numpy(prediction.logits).double()
            assert not prediction.value.requires_grad
            return wrap(nodes), prediction

        def step(self, state, actions):
            assert torch.is_tensor(actions) == (form in ("tensor", "float tensor", "named"))
            return self.start(inner.step(unwrap(state), np.asarray(actions))[0])

    plain, wrapped = (Gumbel(40).search(model, [0, 1], seed=0) for model in (inner, Wrapped()))
    assert np.array_equal(plain.policy, wrapped.policy)


def test_labelled_slots_pass_real_actions_to_the_model():
    class Walk:
        def start(self, x):
            steps = np.tile([[-0.5], [0.25]], (len(x), 1, 1))
            return x, Prediction(np.zeros((len(x), 2)), x[:, 0], actions=steps)

        def step(self, x, actions):
            return self.start(x + actions)

    result = Gumbel(8).search(Walk(), np.zeros((3, 1), int), seed=0)
    assert result.action.tolist() == [[0.25]] * 3 and result.actions.shape == (3, 2, 1)
    assert result.tree(0).children[0].state.item() == result.tree(0).children[0].action.item() == -0.5


@pytest.mark.parametrize("policy", [PUCT(300, leaves=1), PUCT(300, leaves=4), Gumbel(300, noise=1)])
def test_a_compiled_step_gives_the_same_search(policy):
    @numba.njit
    def step(workspace, state, action, logits):
        state[0] = (state[0] * workspace[0] + action) % 101
        logits[:] = state[0] % 3
        return state[0] / 101, 0.0, -1.0, False

    class Modular:
        def start(self, x):
            return x, Prediction(np.tile(x % 3, 5), x / 101, discount=-1)

        def step(self, x, actions):
            return self.start((x * 7 + actions[:, None]) % 101)

    compiled, roots = Modular(), np.arange(100, dtype=np.int64)[:, None]
    compiled.compiled_step = CompiledStep(step, [7])
    assert np.array_equal(*(policy.search(model, roots, seed=0).q for model in (Modular(), compiled)))


def test_an_empty_batch_gives_an_empty_result():
    assert PUCT().search(Fixed([0, 0]), np.zeros(0), seed=0).policy.shape == (0, 2)


@pytest.mark.parametrize(
    ("model", "arguments", "error", "message"),
    [
        (Fixed([0, np.nan]), {}, NotFiniteError, "logits"),
        (Fixed([np.nan] * 40), {}, NotFiniteError, "logits"),
        (Fixed([0, np.inf]), {}, NotFiniteError, "logits"),
        (Fixed([0, 0], value=np.nan), {}, NotFiniteError, "value"),
        (Fixed([0, 0], reward=np.inf), {}, NotFiniteError, "step gave NaN or infinite reward"),
        (Fixed([0, 0], legal=[False, False]), {}, InputError, "no legal move"),
        (Fixed([0, 0], legal=[True]), {}, InputError, "legal must have shape"),
        (Fixed([0, 0], value=[1, 2]), {}, InputError, "value must have shape"),
        (Fixed([0, 0], chance=True), {}, InputError, "chance node"),
        (Fixed([0, 0]), {"seed": [1, 2]}, InputError, "seed must be"),
        (Fixed([0, 0]), {"seed": None}, InputError, "seed must be"),
        (Fixed([0, 0]), {"simulations": -1}, InputError, "simulations must be"),
        (Fixed([0, 0]), {"reuse": object()}, InputError, "exact"),
        (Fixed(np.zeros(10_000)), {"simulations": 10**7}, InputError, "GiB"),
    ],
)
def test_bad_input_is_named(model, arguments, error, message):
    with pytest.raises(error, match=message):
        PUCT().search(model, [0], **{"seed": 0} | arguments)


@pytest.mark.parametrize(
    "settings", [{"leaves": 0}, {"noise": 2}, {"bounds": "tre"}, {"bounds": (1, 1)}, {"bounds": ["a", "b"]}]
)
def test_bad_settings_are_refused_at_once(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        PUCT(**settings)


SEARCH = """
import sys
from lightsearch.games import make_rules
from lightsearch.mcts import PUCT, kernels
from lightsearch.world_models import rollout_model
rules = make_rules("connect_four")
assert PUCT(200).search(rollout_model(rules), rules.replay([[0, 1, 0, 1, 0, 1]]), seed=0).action[0] == 0
assert "torch" not in sys.modules
"""


def test_a_second_start_compiles_nothing():
    counted = "from numba.core import event\nevent.register('numba:compile', seen := event.RecordingListener())"
    for _ in range(2):
        output = subprocess.check_output([sys.executable, "-c", f"{counted}{SEARCH}print(len(seen.buffer))"])
    assert int(output) == 0


def test_search_works_with_nowhere_to_cache(tmp_path):
    """Files stand where the cache folders would go, which stops root too."""
    package = tmp_path / "lightsearch"
    ignore = shutil.ignore_patterns("__pycache__", "mcts", "games", "world_models", "configs")
    shutil.copytree(Path(lightsearch.__file__).parent, package, ignore=ignore)
    for part in (lightsearch.mcts, lightsearch.games, lightsearch.world_models):
        shutil.copytree(Path(part.__file__).parent, package / part.__name__.split(".")[1], ignore=ignore)
    for folder in [package, *filter(Path.is_dir, package.iterdir())]:
        (folder / "__pycache__").touch()
    blocked = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(package / "__pycache__"))
    script = f"{SEARCH}assert kernels.__file__.startswith({str(tmp_path)!r})"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=os.environ | blocked, check=True)
    assert not list(tmp_path.rglob("*.nbi"))
