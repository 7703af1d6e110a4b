"""Build the game, network and search policies that a configuration names."""

import copy
import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import nn

from lightsearch.config.calls import call
from lightsearch.config.code import Code, find_game, is_reference
from lightsearch.config.schema import NETWORK_PARTS, Config, Part, SelfPlay, WorldModel
from lightsearch.devices.placement import Placement
from lightsearch.errors import InputError, require_whole, unknown
from lightsearch.games import BUILT_IN, Environments, Rules, make_environments, make_rules
from lightsearch.games.catalogue import is_environment
from lightsearch.games.check_environment import check
from lightsearch.games.compiled import CompiledRules
from lightsearch.games.spaces import is_board
from lightsearch.mcts import PUCT, Gumbel, Sampled, SearchPolicy
from lightsearch.world_models import DeviceRulesModel, Evaluator, NetworkModel
from lightsearch.world_models.device_rules_model import UnfitRulesError
from lightsearch.world_models.inputs import as_records
from lightsearch.world_models.latent_resnet import LatentResNet
from lightsearch.world_models.learned_model import LearnedModel
from lightsearch.world_models.networks import MLP, ResNet
from lightsearch.world_models.overlapped_model import OverlappedModel
from lightsearch.world_models.stochastic_model import StochasticModel
from lightsearch.world_models.value_scale import add_value_statistics
from lightsearch.world_models.world_network import LatentMLP, Task, WorldNetwork

_POLICIES = {"puct": PUCT, "gumbel": Gumbel}
BUILT_IN_PARTS: dict[str, dict[str, Any]] = {
    "env": BUILT_IN,
    "network": {"mlp": MLP, "resnet": ResNet, "latent_mlp": LatentMLP, "latent_resnet": LatentResNet},
    "search": _POLICIES,
    "play": _POLICIES,
}


def _find(key: str, name: str, code: Code) -> Any:
    if is_reference(name):
        return code.resolve(name, key)
    if name not in BUILT_IN_PARTS[key]:
        raise unknown(key, name, BUILT_IN_PARTS[key])
    return BUILT_IN_PARTS[key][name]


def build_environments(
    config: Config, code: Code, count: int, render: bool = False, training: bool = False
) -> Environments:
    """Outside training, an Atari game is always played whole."""
    max_steps = config.selfplay.max_steps if training or not config.env.startswith("atari:") else None
    return make_environments(
        find_game(config.env, code), config.env_args, count, config.model.frames, max_steps, render, config.env_version
    )


def require_trainable(config: Config, code: Code) -> None:
    """Run a short `check` of the game or environment, and raise its first problem."""
    report = check(
        find_game(config.env, code),
        config.env_args,
        games=10,
        seconds=0.5,
        searches_state=not config.model.learned,
        version=config.env_version,
    )
    if report.problems:
        raise InputError(report.problems[0])


def build_problem(config: Config, code: Code, count: int = 1) -> Rules | Environments:
    """A game's rules, or `count` copies of an environment."""
    source = find_game(config.env, code)
    if not is_environment(source, config.env_args):
        if (config.model.frames or 1) > 1 or config.selfplay.max_steps:
            raise InputError("model.frames and selfplay.max_steps are for environments, not for games with rules")
        return make_rules(source, **config.env_args)
    if not config.model.learned:
        raise InputError(
            f"algo={config.algo} searches copies of the real state, which an environment cannot give safely: "
            "choose an algorithm that learns a model, such as algo=efficientzero"
        )
    if config.selfplay.opening != SelfPlay.opening or not config.learner.symmetries:
        raise InputError("selfplay.opening and learner.symmetries are for games with rules, not for environments")
    return build_environments(config, code, count, training=True)


def describe_task(config: Config, problem: Rules | Environments) -> Task:
    codes = config.model.codes
    if isinstance(problem, Environments):
        actions = problem.actions
        return Task(
            problem.codec.dtype, problem.frames, actions.num_actions, 1, actions.choices, actions.continuous, codes
        )
    return Task(as_records(problem.start().observation).dtype, 1, problem.num_actions, problem.players, codes=codes)


def build_policy(key: str, part: Part, code: Code) -> SearchPolicy:
    policy = _find(key, part["name"], code)
    policy = call(key, policy, part) if inspect.isclass(policy) or inspect.isfunction(policy) else policy
    if not callable(getattr(policy, "search", None)):
        raise InputError(f"{key}: {type(policy).__name__} has no method search()")
    return policy


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch for a block, and leave the caller's CPU generator as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield


def _build_module(key: str, name: Any, code: Code, **offered: Any) -> Any:
    """What the user's setting `key` names: a copy of a module, or an instance of a class."""
    if not is_reference(str(name)):
        raise InputError(f"{key} must name your own code, as in {key}=my_file.py:Name, not {name!r}")
    found = code.resolve(name, key)
    return copy.deepcopy(found) if isinstance(found, nn.Module) else call(key, found, {}, **offered)


def build_network(config: Config, problem: Rules | Environments, code: Code) -> nn.Module:
    """A new network, initialised from the run's seed."""
    name, arguments, learned = config.network["name"], dict(config.network), config.model.learned
    offered: dict[str, Any]
    if isinstance(problem, Environments) or learned:
        name = "latent_mlp" if name == "auto" else name
        offered = {"task": describe_task(config, problem), "value_prefix": config.model.value_prefix}
        for part in set(NETWORK_PARTS) & arguments.keys():
            arguments[part] = partial(_build_module, f"network.{part}", arguments[part], code)
    else:
        shape = problem.observation_shape
        if name == "auto":
            name = "resnet" if is_board(shape) else "mlp"
        offered = {
            "observation_shape": shape,
            "num_actions": problem.num_actions,
            "bounded": problem.return_range is not None,
            "compress": problem.observation_dtype.kind == "f",
        }
    network = _find("network", name, code)
    kind = type(network) if isinstance(network, nn.Module) else network
    if inspect.isclass(kind) and issubclass(kind, WorldNetwork) != learned:
        fitting = "latent_mlp, latent_resnet or a WorldNetwork" if learned else "mlp, resnet or a module like them"
        raise InputError(f"algo={config.algo} takes {fitting} as its network, not {kind.__name__}")
    if not is_reference(name):
        for size, lowest, highest in (
            ("width", 1, 2**14),
            ("channels", 1, 2**12),
            ("blocks", 0, 2**10),
            ("frequencies", 1, 64),
            ("action_planes", 0, 2**12),
        ):
            require_whole(f"network.{size}", arguments.get(size, lowest), lowest, highest)
    with seeded(config.seed):
        is_built = isinstance(network, nn.Module)
        network = copy.deepcopy(network) if is_built else call("network", network, arguments, **offered)
    if not isinstance(network, WorldNetwork if learned else nn.Module) or not list(network.parameters()):
        wanted = "a WorldNetwork" if learned else "a torch.nn.Module with parameters"
        raise InputError(f"network: {type(network).__name__} is not {wanted}")
    if any(map(nn.parameter.is_lazy, network.parameters())):
        raise InputError("network: a lazy layer has no size yet: give it one, from the constructor's arguments")
    if not offered.get("bounded", True):
        add_value_statistics(network)
    return network


def build_model(
    config: Config,
    problem: Rules | Environments,
    network: nn.Module,
    placement: Placement,
    precision: str,
    cache_megabytes: int = 32,
) -> Any:
    """What search plugs into, around a frozen copy of `network`."""
    device = placement.device
    if isinstance(problem, Rules) and not isinstance(network, WorldNetwork):
        evaluator = Evaluator(network, problem, device, precision, cache_megabytes)
        if not isinstance(problem, CompiledRules):
            return (NetworkModel if device.type == "cpu" else OverlappedModel)(problem, evaluator)
        if placement.resident:
            try:
                return DeviceRulesModel(problem, evaluator)
            except UnfitRulesError as error:
                warnings.warn(f"search stays on the CPU, since {error}", stacklevel=1)
        return NetworkModel(problem, evaluator)
    assert isinstance(network, WorldNetwork)
    settings, sampling = config.model, network.distribution.sampling
    kind = StochasticModel if settings.codes else LearnedModel
    model = kind(
        network, settings.discount, settings.unroll, device, precision, settings.resolution, placement.resident
    )
    if not (settings.sampled or sampling):
        for name in ("samples", "wide_share", "widening"):
            if getattr(settings, name) != getattr(WorldModel, name):
                raise InputError(f"model.{name} has no effect where every action is offered: add model.sampled=true")
        return model
    return Sampled(model, settings.samples, wide_share=settings.wide_share, widening=settings.widening, **sampling)


def build_terms(config: Config, network: nn.Module, problem: Rules | Environments, code: Code) -> dict[str, Any]:
    """The user's loss terms. A class is given the `network` and `task` if it asks for them."""
    terms = {}
    for name, reference in config.losses.items():
        key = f"losses.{name}"
        terms[name] = code.resolve(reference, key) if is_reference(str(reference)) else None
        if not callable(terms[name]) or inspect.isclass(terms[name]) or isinstance(terms[name], nn.Module):
            with seeded(config.seed):
                terms[name] = _build_module(key, reference, code, network=network, task=describe_task(config, problem))
    return terms
