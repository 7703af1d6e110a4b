"""What search plugs into. Rollouts need no torch, so the parts that do are exported lazily."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lightsearch.world_models.rollouts import rollout_model
from lightsearch.world_models.rules_model import NetworkModel, RulesModel

if TYPE_CHECKING:
    from lightsearch.world_models.device_rules_model import DeviceRulesModel
    from lightsearch.world_models.evaluator import Evaluator
    from lightsearch.world_models.language.local import LocalSampler
    from lightsearch.world_models.language.scorers import Reference, RewardModel
    from lightsearch.world_models.language.server import ServerSampler
    from lightsearch.world_models.learned_model import LearnedModel
    from lightsearch.world_models.networks import MLP, ResNet
    from lightsearch.world_models.world_network import LatentMLP, Task, WorldNetwork

__all__ = [
    "MLP",
    "DeviceRulesModel",
    "Evaluator",
    "LatentMLP",
    "LearnedModel",
    "LocalSampler",
    "NetworkModel",
    "Reference",
    "ResNet",
    "RewardModel",
    "RulesModel",
    "ServerSampler",
    "Task",
    "WorldNetwork",
    "rollout_model",
]

_HOMES = {
    "DeviceRulesModel": "device_rules_model",
    "Evaluator": "evaluator",
    "LatentMLP": "world_network",
    "LearnedModel": "learned_model",
    "LocalSampler": "language.local",
    "MLP": "networks",
    "Reference": "language.scorers",
    "RewardModel": "language.scorers",
    "ServerSampler": "language.server",
    "ResNet": "networks",
    "Task": "world_network",
    "WorldNetwork": "world_network",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
