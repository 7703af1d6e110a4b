"""Every setting of language-model training. `docs/tuning.md` explains them."""

import re
from dataclasses import dataclass, field
from typing import Any

from lightsearch.config.backend import settle_backend
from lightsearch.config.code import Code
from lightsearch.config.compose import compose_groups, settle_folder
from lightsearch.config.schema import Part, flatten, parse, within
from lightsearch.errors import InputError, unknown
from lightsearch.reasoning.config import TINY, LanguageConfig, anchored, apply, restore

_METHOD = ("algo", "search", "credit", "loss", "hard_set")
RESUMABLE = (
    "budget.minutes",
    "budget.steps",
    "columns",  # the rows have a fingerprint
    "device",
    "threads",
    "batch",
    "cache_megabytes",
    "checkpoint_seconds",
    "keep_trees",
    "learner.pack_tokens",
    "learner.checkpointing",
    "held_out.every",
    "backend",
    "workers",
    "resume",
)


@dataclass
class TuningBudget:
    """`minutes` and `steps` are totals over the run; `tokens` is for each problem's search."""

    minutes: float | None = within(30.0, 0)
    steps: int | None = within(None, 0, 2**62)
    tokens: int | None = within(None, 1, 2**31 - 1)


@dataclass
class HeldOut:
    task: str | None = None
    problems: int = within(200, 1, 10**6)
    temperature: float = within(0.0, 0, 100)
    every: int = within(50, 0, 2**62)


@dataclass
class Loss:
    clip_low: float = within(0.2, 0, 1)
    clip_high: float = within(0.2, 0, 1e6)
    dual_clip: float | None = within(None, 1, 1e6)
    average: str = "token"
    kl: float = within(0.0, 0)


@dataclass
class TuningLearner:
    problems: int = within(8, 1, 2**20)
    updates: int = within(1, 1, 2**20)
    learning_rate: float = within(1e-5, 0)
    warm_up_updates: int = within(5, 1, 2**62)
    weight_decay: float = within(0.0, 0)
    beta1: float = within(0.9, 0, 0.999999)
    beta2: float = within(0.99, 0, 0.999999)
    gradient_norm: float = within(1.0, 1e-9)
    pack_tokens: int = within(2048, 1, 2**24)
    checkpointing: bool = False
    lora_rank: int = within(0, 0, 2**12)
    lora_alpha: float = within(32.0, 1e-9)
    resample: int = within(0, 0, 1000)


@dataclass
class HardSet:
    samples: int = within(0, 0, 2**16)
    share: float = within(0.25, 0, 1)
    cached_leaves: int = within(8, 0, 2**16)


@dataclass
class TuningConfig(LanguageConfig):
    name: str = ""
    algo: str = ""
    temperature: float = within(1.0, 0.01, 100)
    budget: TuningBudget = field(default_factory=TuningBudget)
    held_out: HeldOut = field(default_factory=HeldOut)
    credit: Part = field(default_factory=dict)
    loss: Loss = field(default_factory=Loss)
    learner: TuningLearner = field(default_factory=TuningLearner)
    hard_set: HardSet = field(default_factory=HardSet)
    keep_trees: float = within(1.0, 0, 1)
    checkpoint_seconds: float = within(300.0, 0)
    resume: str | None = None


def update(config: TuningConfig, settings: dict[str, Any], code: Code) -> None:
    """A total among the settings replaces both earlier ones, and a credit rule drops the last one's arguments."""
    if "server" in settings:
        raise InputError(
            "training cannot use a server: each rollout must come from the weights as they are after the last update, "
            "and a server keeps its own"
        )
    if settings.keys() & {"budget.minutes", "budget.steps"}:
        config.budget.minutes = config.budget.steps = None
    settings = dict(settings)
    if (rule := settings.pop("credit", settings.pop("credit.name", None))) is not None:
        name = code.add_reference(rule) if isinstance(rule, str) else code.add(rule, "credit")
        config.credit = config.credit if name == config.credit.get("name") else {"name": name}
    if labels := [key.split(".")[1] for key in settings if re.fullmatch(r"search\.[^.]+\.name", key)]:
        config.search = {label: part for label, part in config.search.items() if label in labels}
    if "search.name" in settings:
        settings["search"] = settings.pop("search.name")
    for key, value in settings.items():
        settings[key] = parse(value) if key.startswith("credit.") and isinstance(value, str) else value
    config.resume = settings.get("resume", config.resume)
    apply(config, settings, code)
    config.model = config.model if config.model == TINY else anchored(config.model)
    if config.budget.minutes is None and config.budget.steps is None:
        raise InputError("a run needs budget.minutes or budget.steps")


def compose_tuning(
    algo: str, preset: dict[str, Any], layers: list[dict[str, Any]], name: str | None, code: Code
) -> TuningConfig:
    """Later layers win: the algorithm, a preset, the user's. Under another algorithm, a layer's method goes."""
    preset, *layers = (
        {
            key: value
            for key, value in layer.items()
            if layer.get("algo", algo) == algo or key.partition(".")[0] not in _METHOD
        }
        for layer in (preset, *layers)
    )
    if any("task" in layer and layer["task"] != preset.get("task") for layer in layers):
        of_task = ("task_args", "split", "limit", "columns")
        preset = {key: value for key, value in preset.items() if key.partition(".")[0] not in of_task}
    config = TuningConfig()
    for layer in (flatten(compose_groups(algo=algo)), preset, *layers):
        update(config, layer, code)
    settle_backend(config, layers[-1])
    if config.task is None:
        raise InputError(f"algo={algo} needs a task, as in task=arithmetic or task=my_problems.jsonl")
    if len(config.search) != 1:
        raise InputError("training takes one search policy")
    if config.loss.average not in ("token", "sequence"):
        raise unknown("value of loss.average", config.loss.average, ["token", "sequence"])
    if config.learner.updates > config.learner.problems:
        raise InputError("learner.updates splits a step's problems, so it can be at most learner.problems")
    config.task, config.held_out.task = anchored(config.task), anchored(config.held_out.task)
    settle_folder(config, name or algo)
    return config


def from_stored(stored: dict[str, Any]) -> TuningConfig:
    restore(config := TuningConfig(), stored)
    return config
