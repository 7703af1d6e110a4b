"""Tree search and model-based planning.

Names are exported lazily, so that `lightsearch.mcts` needs numpy and numba alone.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lightsearch.agent import Agent, EnvironmentAgent, load
    from lightsearch.errors import LightsearchError
    from lightsearch.evaluation.report import evaluate
    from lightsearch.reasoning.api import reason
    from lightsearch.reasoning.export import export
    from lightsearch.reports.compare import compare
    from lightsearch.reports.report import report
    from lightsearch.scaling.sweep import sweep
    from lightsearch.training.api import resume, train
    from lightsearch.tuning.collection import rollouts

__all__ = [
    "Agent",
    "EnvironmentAgent",
    "LightsearchError",
    "compare",
    "evaluate",
    "export",
    "load",
    "reason",
    "report",
    "resume",
    "rollouts",
    "sweep",
    "train",
]

_HOMES = {
    "Agent": "agent",
    "EnvironmentAgent": "agent",
    "LightsearchError": "errors",
    "compare": "reports.compare",
    "evaluate": "evaluation.report",
    "export": "reasoning.export",
    "load": "agent",
    "reason": "reasoning.api",
    "report": "reports.report",
    "resume": "training.api",
    "rollouts": "tuning.collection",
    "sweep": "scaling.sweep",
    "train": "training.api",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"lightsearch.{_HOMES[name]}"), name)
    if name in ("games", "mcts", "world_models"):
        return import_module(f"lightsearch.{name}")
    raise AttributeError(f"module 'lightsearch' has no attribute {name!r}")
