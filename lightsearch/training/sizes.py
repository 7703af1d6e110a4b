"""Refuse settings that cannot fit in memory, before they have taken it. Every estimate is a lower bound."""

import dataclasses
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from torch import nn
from torch.nn.modules.module import register_module_forward_hook, register_module_parameter_registration_hook

from lightsearch.config.code import Code, is_reference
from lightsearch.config.parts import build_environments, build_network, build_problem
from lightsearch.config.schema import Config
from lightsearch.devices.placement import place
from lightsearch.errors import InputError
from lightsearch.games import Environments, Rules
from lightsearch.mcts import SearchPolicy
from lightsearch.mcts.layout import NODE
from lightsearch.runs.memory import get_memory_limit, get_memory_usage, require_memory
from lightsearch.scaling.team import current_team

MAX_GAMES_PER_PROCESS = 2**17
_HOST_WEIGHT_COPIES = 7  # the weights, their gradient, their average, two searched copies, and two in the optimiser
_MAX_DRY_RUN_BYTE_COUNT = 2**27
_SAMPLED_ENVIRONMENT_COUNT = 8
_MIN_MEASURED_ENVIRONMENT_COUNT = 256  # fewer are not worth the time of a sample
_SMALLER_NETWORK = "lower network.width, network.channels or network.blocks"


def _is_on_host(config: Config) -> bool:
    """A GPU refuses an allocation at once, whereas the host accepts it and later kills a process."""
    return place(config.device, config.resident).device.type != "cuda"


@contextmanager
def limit_parameters(config: Config, is_dry_run: bool = False) -> Iterator[None]:
    """Refuse a network as soon as the parameters that it has registered are too large to train.

    is_dry_run: move the parameters of a large network to the meta device, before they are initialised.
    """
    limit = get_memory_limit()
    copy_count = _HOST_WEIGHT_COPIES if _is_on_host(config) else 1
    thread_id = threading.get_ident()
    counted: dict[int, nn.Parameter] = {}  # by id, since a parameter may be shared
    byte_count = 0

    def count_parameter(module: nn.Module, name: str, parameter: nn.Parameter) -> nn.Parameter | None:
        nonlocal byte_count
        if threading.get_ident() != thread_id or nn.parameter.is_lazy(parameter) or id(parameter) in counted:
            return None
        counted[id(parameter)] = parameter
        byte_count += parameter.nbytes
        require_memory(byte_count * copy_count, "training this network", _SMALLER_NETWORK, limit)
        if is_dry_run and byte_count > _MAX_DRY_RUN_BYTE_COUNT and isinstance(module, nn.Linear | nn.Conv2d):
            return nn.Parameter(parameter.to("meta"))
        return None

    with register_module_parameter_registration_hook(count_parameter):  # type: ignore[arg-type]
        yield


def _require_network_fits(config: Config, problem: Rules | Environments, code: Code) -> None:
    """The user's own modules may not work on the meta device, so they are counted only when they are really built."""
    if not any(is_reference(str(value)) for value in config.network.values()):
        with limit_parameters(config, is_dry_run=True):
            build_network(config, problem, code)


def _require_environments_fit(config: Config, code: Code) -> None:
    game_count = config.selfplay.games
    if game_count < _MIN_MEASURED_ENVIRONMENT_COUNT:
        return
    resident_before = get_memory_usage().resident
    with closing(build_environments(config, code, _SAMPLED_ENVIRONMENT_COUNT, training=True)):
        sample_byte_count = get_memory_usage().resident - resident_before - 2**21  # less the allocator's granularity
    byte_count = sample_byte_count * game_count / _SAMPLED_ENVIRONMENT_COUNT
    require_memory(byte_count, f"selfplay.games={game_count:,} of {config.env}", "lower selfplay.games")


def require_valid_game_count(config: Config) -> None:
    """Refuse, for a new run, more games than a process or the replay buffer can take."""
    game_count = config.selfplay.games
    if config.backend.name == "local" and game_count > MAX_GAMES_PER_PROCESS:
        raise InputError(
            f"selfplay.games={game_count:,} is past the limit of {MAX_GAMES_PER_PROCESS:,} for one process: "
            "lower it, or share the games among workers with backend=ray"
        )
    step_count = game_count * config.selfplay.moves
    if step_count > config.replay.steps:
        raise InputError(
            f"selfplay.games={game_count:,} and selfplay.moves={config.selfplay.moves:,} give {step_count:,} steps an "
            f"iteration, but replay.steps={config.replay.steps:,} would drop some before any update: "
            "lower selfplay.games or selfplay.moves, or raise replay.steps"
        )


def require_parts_fit(config: Config, code: Code) -> None:
    """Refuse a network or a number of environments that is too large, without building them."""
    with ExitStack() as stack:
        problem = build_problem(config, code)
        if isinstance(problem, Environments):
            stack.callback(problem.close)
            if config.backend.name == "local":
                _require_environments_fit(config, code)
        _require_network_fits(config, problem, code)


def _count_bytes(state: Any) -> int:
    """Return the size of the arrays and tensors in a model's state."""
    if dataclasses.is_dataclass(state):
        state = [getattr(state, field.name) for field in dataclasses.fields(state)]
    if isinstance(state, list | tuple):
        return sum(map(_count_bytes, state))
    return getattr(state, "nbytes", 0)


@contextmanager
def record_activations() -> Iterator[dict[nn.Module, int]]:
    """Yield the number of outputs per row of each linear or convolutional layer that runs."""
    output_sizes: dict[nn.Module, int] = {}

    def record_output(module: nn.Module, inputs: Any, output: Any) -> None:
        if isinstance(module, nn.Linear | nn.Conv2d) and len(output):
            output_sizes[module] = output[0].numel()

    with register_module_forward_hook(record_output):
        yield output_sizes


def require_batches_fit(config: Config, trial: Any, activation_count: int, policy: SearchPolicy) -> None:
    """Refuse searches and updates that are too large.

    trial: the result of a small search. activation_count: the network's outputs per row, over all its layers.
    """
    if not _is_on_host(config):
        return
    batch_size = config.learner.batch
    # An update keeps each output for the backward pass, and its activation or gradient, in 2 bytes or more.
    update_byte_count = 4 * activation_count * batch_size // current_team().size
    require_memory(update_byte_count, f"an update with learner.batch={batch_size:,}", "lower learner.batch")
    if config.backend.name != "local":
        return
    simulation_count = getattr(policy, "simulations", 0)
    root_count, action_count = trial.policy.shape
    node_byte_count = NODE.itemsize + 4 * action_count + _count_bytes(getattr(trial, "state", None)) // root_count
    game_count = config.selfplay.games
    require_memory(
        game_count * (simulation_count + 1) * node_byte_count,
        f"a search with selfplay.games={game_count:,} and search.simulations={simulation_count:,}",
        "lower one of them",
    )
