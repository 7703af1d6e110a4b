"""Training does the same on any device, resident or not."""

import copy

import numpy as np
import pytest
import torch
from optional_dependencies import skip_without_extra
from own_environments import Masked

import lightsearch
from lightsearch.config.code import Code
from lightsearch.config.compose import compose
from lightsearch.devices.placement import place
from lightsearch.evaluation.exhaustive import losing_lines
from lightsearch.evaluation.players import SearchPlayer
from lightsearch.games import make_rules
from lightsearch.mcts import Gumbel
from lightsearch.training.augmentation import augment
from lightsearch.training.gathering import DeviceGatherer, Gatherer
from lightsearch.training.loop import TrainingLoop
from lightsearch.world_models import MLP, Evaluator, LatentMLP, NetworkModel, Task
from lightsearch.world_models.latent_resnet import LatentResNet
from lightsearch.world_models.overlapped_model import OverlappedModel
from lightsearch.world_models.support import Support

SMALL = {
    "search.simulations": 5,
    "selfplay.games": 4,
    "selfplay.moves": 4,
    "learner.batch": 32,
    "learner.samples_per_step": 8,
    "learner.warm_up_updates": 1,
    "strength_share": 0,
    "precision": "float32",
}
PICTURES = {"env": "atari:Pong", "env_args.size": 24, "model.unroll": 2, "model.frames": 2, "network.channels": 8}
RUNS = {
    "alphazero": {"env": "connect_four", "network.width": 32, "network.blocks": 1},
    "chance": {"env": "game_2048", "network": "mlp", "network.width": 32},
    "host-bound": {"env": "openspiel:tic_tac_toe"},
    "symmetries": {"env": "tic_tac_toe", "algo": "muzero", "model.unroll": 2},
    "masks": {"env": Masked, "algo": "efficientzero_v2", "model.unroll": 2},
    "continuous": {"env": "gym:Pendulum-v1", "algo": "sampled_efficientzero", "model.unroll": 2},
    "stochastic": {"env": "game_2048", "algo": "stochastic_muzero", "model.unroll": 2, "model.sampled": True},
    "pictures": PICTURES | {"algo": "efficientzero", "network": "latent_resnet", "learner.optimiser": "sgd"},
}


def iterated(name, iterations=2, **settings):
    skip_without_extra(str(RUNS[name]["env"]))
    loop = TrainingLoop(compose(None, SMALL | RUNS[name] | settings, code := Code()), code)
    for _ in range(iterations):
        loop.iterate()
    loop.close()
    return loop


@pytest.mark.parametrize("name", RUNS)
def test_a_run_on_the_device_follows_the_one_on_the_host(gpu, name):
    """Augmentation draws on the device, so only a GPU's own generator makes it differ."""
    settings = {"model.augmentation": False} if (name, gpu.type) == ("pictures", "cuda") else {}
    host = iterated(name, device="cpu", **settings)
    for resident in (True, False):
        loop = iterated(name, device=gpu.type, resident=resident, **settings)
        assert getattr(loop.model, "tree_on_device", False) == (resident and name != "host-bound")
        np.testing.assert_allclose(*(each.replay.fields["action"][:4] for each in (loop, host)), atol=1e-3)
        assert loop.learner.updates == host.learner.updates == 8
        for term, values in host.learner.recent_losses.items():
            np.testing.assert_allclose(loop.learner.recent_losses[term][:4], values[:4], rtol=0.02, atol=0.01)
            np.testing.assert_allclose(loop.learner.recent_losses[term], values, rtol=0.25, atol=0.1)


@pytest.mark.parametrize("name", ["alphazero", "stochastic", "pictures"])
def test_bfloat16_updates_and_searches_come_from_a_graph(gpu, name):
    loop, passes = (
        iterated(
            name,
            1,
            device=gpu.type,
            resident=True,
            precision="bfloat16",
            **{"selfplay.games": 32, "learner.samples_per_step": 1},
        ),
        [],
    )
    for head in (layer for layer in loop.learner.network.modules() if isinstance(layer, Support)):
        head.cover(torch.tensor([1e5]))  # new bins, for which the update is recorded again
    loop.learner._loss.register_forward_hook(lambda *_: passes.append(1))
    loop.learner.catch_up(loop.objective, 2 * loop.steps, loop.rng)
    assert loop.learner.updates == 8 and np.isfinite(loop.learner.recent_losses["policy"]).all()
    assert len(passes) == (0 if name == "alphazero" else 2)
    steps, step = [], loop.collector.model.step
    loop.collector.model.step = lambda *arguments: steps.append(1) or step(*arguments)
    roots = loop.collector.episodes.positions if name != "pictures" else loop.problem.observed
    Gumbel(12).search(loop.collector.model, roots, seed=0)
    assert len(steps) <= 3


def test_augmentation_on_the_device_moves_whole_samples(device):
    pictures = torch.zeros(200, 2, 1, 48, 48)
    pictures[:, 0, 0, 20, 20] = pictures[:, 1, 0, 25, 30] = 1
    torch.manual_seed(0)
    places = augment(pictures.to(device), torch.float32).cpu().flatten(2).argmax(2)
    shifts = {y * 48 + x for y in range(18, 23) for x in range(18, 23)}
    assert (places[:, 1] - places[:, 0] == 5 * 48 + 10).all() and len(shifts & set(places[:, 0].tolist())) >= 24


def test_the_users_own_loss_term_runs_in_every_update(device):
    calls = []

    def counted(unroll):
        calls.append(1)
        return unroll.value.mean() * 0 + len(calls)

    loop = iterated("alphazero", device=device, resident=True, **{"losses.count": counted})
    assert loop.learner.recent_losses["count"] == list(range(1, 9))


def test_the_copy_of_the_buffer_keeps_up_as_it_wraps_round(device):
    loop = iterated("masks", 0, **{"replay.steps": 48})
    replay, rng = loop.replay, np.random.default_rng(0)
    ours, theirs = DeviceGatherer(replay, place(device).device), Gatherer(replay)
    for moves in (3, 7, 5, 30, 12, 1):
        for _ in range(moves):
            step = {name: np.zeros((4, *shape), dtype) for name, (dtype, shape) in loop.collector.fields.items()}
            for part in step["observation"].dtype.names:
                step["observation"][part] = rng.integers(99, size=step["observation"][part].shape)
            replay.add(**step)
        steps = np.arange(4 * min(replay.rows, replay.capacity)).reshape(-1, 2)
        expected = theirs.observations(steps)
        assert all(torch.equal(values.cpu(), expected[part]) for part, values in ours.observations(steps).items())


def test_a_checkpoint_moves_between_devices(device, tmp_path):
    settings = SMALL | RUNS["alphazero"] | {"quiet": True}
    whole = lightsearch.train(**settings, device="cpu", out=tmp_path / "whole", budget={"steps": 48})
    run = lightsearch.train(**settings, device="cpu", out=tmp_path / "moved", budget={"steps": 16})
    lightsearch.resume(run, device=device, resident=True, budget={"steps": 32}, quiet=True)
    assert lightsearch.load(run, device="cpu").act([3, 3]) in range(7)
    lightsearch.resume(run, device="cpu", budget={"steps": 48}, quiet=True)
    assert "resident: null" in (run.path / "config.yaml").read_text()
    ours, theirs = (
        lightsearch.load(each, device=where).analyse([[], [3]], 0) for each, where in ((run, device), (whole, "cpu"))
    )
    assert theirs.tree(0).priors.std() > 2e-3
    np.testing.assert_allclose(ours.tree(0).priors, theirs.tree(0).priors, atol=1e-3 if device != "cuda" else 0.02)


def test_rules_in_python_move_one_share_while_the_network_has_the_last(device):
    skip_without_extra("openspiel:pig")
    rules, events = make_rules("openspiel:pig"), []
    network = MLP(rules.observation_shape, rules.num_actions, 16, 0)
    torch.nn.init.normal_(network.head.weight)
    evaluator, positions = Evaluator(network, rules, device, "float32", cache_megabytes=0), rules.start(200)
    expected = Gumbel(4).search(NetworkModel(rules, evaluator), positions, seed=0)

    def noting(observations, wanted, meanwhile=None):
        return evaluator(observations, wanted, meanwhile and (lambda: events.append(len(meanwhile()[0]))))

    result = Gumbel(4).search(OverlappedModel(rules, noting), positions, seed=0)
    assert events and min(events) >= 128
    assert (result.visits == expected.visits).all() and np.allclose(result.q, expected.q, atol=1e-4)


@pytest.mark.gpu
def test_an_updates_graph_outlasts_searches_and_an_emptied_cache():
    loop, twin = (iterated("alphazero", device="cuda") for _ in range(2))
    for _ in range(3):
        twin.iterate()
        torch.cuda.empty_cache()
        loop.iterate()
    np.testing.assert_allclose(*(each.learner.recent_losses["value"] for each in (loop, twin)), rtol=0.1)


@pytest.mark.parametrize("kind", [LatentMLP, LatentResNet])
def test_an_encoders_gradients_on_the_device_are_the_hosts(device, kind):
    torch.manual_seed(0)
    network = kind(Task(np.dtype([("image", np.uint8, (3, 64, 64))]), 1, 4, 1), channels=8)
    pictures, gradients = torch.randn(4, 3, 64, 64), []
    for each, where in ((copy.deepcopy(network).to(device), device), (network, "cpu")):
        each.encode({"image": pictures.to(where)}).flatten()[::3].square().sum().backward()
        gradients.append(next(each.encoder.parameters()).grad.cpu().flatten())
    assert torch.cosine_similarity(*gradients, 0) > 0.99


@pytest.mark.parametrize(
    "settings",
    [
        {"device": "cpu", "resident": True},
        *(pytest.param({"device": x}, marks=pytest.mark.gpu) for x in ("auto", "cuda")),
    ],
)
def test_tic_tac_toe_is_learned(settings, tmp_path):
    """An untrained agent loses more than 20 lines of play."""
    run = lightsearch.train("tic_tac_toe", out=tmp_path, budget={"steps": 100_000}, threads=1, quiet=True, **settings)
    agent = lightsearch.load(run, device=settings["device"])
    assert losing_lines(agent.rules, SearchPlayer(agent.policy_with(prove=False), agent.model, 16))[0] <= 2
