"""Every setting, with its type, default and range. `docs/configuration.md` explains them."""

import dataclasses
import re
import types
from dataclasses import dataclass, field
from typing import Any, get_args, get_origin, get_type_hints

import yaml

from lightsearch.config.backend import Backend
from lightsearch.config.yaml_documents import load_yaml
from lightsearch.errors import InputError, require_between, require_whole, unknown

Part = dict[str, Any]  # a class's `name`, and the keyword arguments that build it


def within(default: Any, lowest: float, highest: float | None = None) -> Any:
    return field(default=default, metadata={"range": (lowest,) if highest is None else (lowest, highest)})


@dataclass
class Budget:
    """Totals over the whole run. It stops at whichever comes first."""

    minutes: float | None = within(5.0, 0)
    steps: int | None = within(None, 0, 2**62)


@dataclass
class SelfPlay:
    games: int = within(128, 1, 2**20)
    moves: int = within(4, 1, 2**16)
    opening: float = within(0.5, 0, 1)
    full_share: float = within(1.0, 0.01, 1)
    cheap_simulations: int = within(4, 0, 2**24)
    cache_megabytes: int = within(16, 0, 2**16)
    max_steps: int | None = within(None, 1, 2**31 - 1)


@dataclass
class Replay:
    steps: int = within(1_000_000, 1, 2**40)
    megabytes: int = within(1024, 1, 2**24)
    recent_share: float = within(0.4, 0.001, 1)


@dataclass
class Learner:
    batch: int = within(256, 2, 2**20)
    samples_per_step: float = within(4.0, 0, 1e4)
    learning_rate: float = within(4e-3, 0)
    weight_decay: float = within(0.05, 0)
    average_share: float = within(0.04, 0, 1)
    td_lambda: float = within(0.85, 0, 1)
    value_weight: float = within(2.0, 0)
    symmetries: bool = True
    optimiser: str = "muon"
    gradient_norm: float = within(2.0, 1e-9)
    warm_up_updates: int = within(50, 1, 2**62)
    start_steps: int = within(0, 0, 2**62)
    schedule_steps: int | None = within(None, 1, 2**62)
    final_updates: int = within(0, 0, 2**62)


@dataclass
class WorldModel:
    """Only `learned` matters where search has the real rules."""

    learned: bool = False
    frames: int | None = within(None, 1, 64)
    discount: float = within(0.99, 0, 1)
    unroll: int = within(5, 1, 100)
    td_steps: int = within(5, 1, 2**20)
    blunder: float = within(2.0, 0, 1e6)
    resolution: float = within(1.0, 0, 1e6)
    entropy: float = within(0.0, 0)
    consistency: float = within(0.0, 0)
    value_prefix: bool = False
    off_policy_steps: int = within(0, 0, 2**62)
    reanalysis: float = within(0.0, 0, 1e6)
    priority: float = within(0.0, 0, 2)
    priority_correction: float = within(1.0, 0, 1)
    augmentation: bool = False
    search_values: bool = False
    search_values_after: int = within(30_000, 0, 2**62)
    search_values_age: int = within(5000, 0, 2**62)
    sampled: bool = False
    samples: int = within(16, 2, 4096)
    wide_share: float = within(0.0, 0, 1)
    widening: float = within(3.0, 1, 1e6)
    codes: int = within(0, 0, 4096)
    chance_weight: float = within(1.0, 0)


@dataclass
class Config:
    name: str = ""
    env: str = ""
    env_args: dict[str, Any] = field(default_factory=dict)
    env_version: int = within(2, 1, 2)
    algo: str = ""
    seed: int = within(0, 0, 2**63 - 1)
    device: str = "auto"
    resident: bool | None = None
    precision: str = "auto"
    threads: int | None = within(None, 1, 1024)
    out: str | None = None
    resume: str | None = None
    checkpoint_seconds: float = within(60.0, 0)
    strength_share: float = within(0.04, 0, 0.9)
    workers: int | None = within(None, 0, 2**16)
    backend: Backend = field(default_factory=Backend)
    budget: Budget = field(default_factory=Budget)
    network: Part = field(default_factory=dict)
    search: Part = field(default_factory=dict)
    play: Part = field(default_factory=dict)
    losses: dict[str, Any] = field(default_factory=dict)
    model: WorldModel = field(default_factory=WorldModel)
    selfplay: SelfPlay = field(default_factory=SelfPlay)
    replay: Replay = field(default_factory=Replay)
    learner: Learner = field(default_factory=Learner)


PARTS = ("network", "search", "play")
NETWORK_PARTS = ("encoder", "dynamics")


def takes_code(key: str) -> bool:
    """Whether a setting may name the user's own code."""
    named = ("env", *PARTS, *(f"{part}.name" for part in PARTS), *(f"network.{part}" for part in NETWORK_PARTS))
    return key in (*named, "verifier", "credit.name") or bool(re.fullmatch(r"losses\..*|search\..*\.name", key))


# What a resumed run may change: none of these alters the algorithm.
RESUMABLE = (
    "budget",
    "device",
    "resident",
    "precision",
    "threads",
    "checkpoint_seconds",
    "strength_share",
    "backend",
    "workers",
    "out",
    "resume",
)


def flatten(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings as dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if not isinstance(key, str):
            raise InputError(f"the key {key!r} in {prefix[:-1] or 'the settings'} must be text")
        nested = isinstance(value, dict) and (value or not prefix)  # an empty argument is a value
        flat |= flatten(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def parse(text: str) -> Any:
    """A command-line value as YAML reads it, 1e5 included; text that is no YAML stays text."""
    for read in (int, float, load_yaml):
        try:
            value = read(text)
        except ValueError, yaml.YAMLError:
            continue
        is_number = read in (int, float)  # YAML's own numbers would take 1:30 for 90
        return value if is_number or isinstance(value, bool | list | dict | None) else text
    return text


def coerce(key: str, value: Any, annotation: Any) -> Any:
    """`value` as the annotated type. Text is parsed unless text is wanted, so that `out=2048` stays a name."""
    kinds = get_args(annotation) if isinstance(annotation, types.UnionType) else (annotation,)
    value = value.item() if hasattr(value, "item") else value  # numpy's scalars
    if str in kinds and value is not None and not isinstance(value, list | dict):
        return str(value)
    value = parse(value) if isinstance(value, str) else value
    if int in kinds and isinstance(value, float) and value.is_integer():
        return int(value)
    if float in kinds and type(value) is int:
        return float(value)
    if type(value) in kinds:
        return value
    wanted = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}[kinds[0]]
    raise InputError(f"{key} must be {wanted}, not {value!r}")


def plain(key: str, value: Any) -> Any:
    """A part's argument as data that YAML and checkpoints can hold."""
    if isinstance(value, list | tuple):
        return [plain(key, item) for item in value]
    value = value.tolist() if hasattr(value, "tolist") else value
    if type(value) not in (int, float, bool, str, list, types.NoneType) and value != {}:
        raise InputError(f"{key} must be a number, text or a list of them, so that the run can store it")
    return value


def assign(settings: Any, key: str, value: Any) -> None:
    """Set a dotted key in a dataclass of settings, checking its name, type and range."""
    key = "backend.name" if key == "backend" else key
    owner, names = settings, key.split(".")
    while dataclasses.is_dataclass(owner) and names:
        name = names.pop(0)
        fields = {each.name: each for each in dataclasses.fields(owner)}
        if name not in fields:
            break
        annotation = get_type_hints(type(owner))[name]
        if get_origin(annotation) is dict and names:
            arguments = getattr(owner, name)
            for parent in names[:-1]:
                if not isinstance(arguments := arguments.setdefault(parent, {}), dict):
                    raise InputError(f"{key} cannot be set, because {parent} is a single value")
            arguments[names[-1]] = plain(key, value)
            return
        if dataclasses.is_dataclass(annotation) or get_origin(annotation) is dict:
            if not names:
                raise InputError(f"{key} is a group of settings: set them one by one, as {key}.NAME=VALUE")
        elif not names:
            value = coerce(key, value, annotation)
            if value is not None and "range" in fields[name].metadata:
                require = require_whole if isinstance(value, int) else require_between
                require(key, value, *fields[name].metadata["range"])
            setattr(owner, name, value)
            return
        owner = getattr(owner, name)
    known = flatten(dataclasses.asdict(settings))
    same_ending = [each for each in known if each.endswith("." + key)]
    if same_ending:
        raise InputError(f"unknown setting {key!r}: did you mean {' or '.join(map(repr, same_ending))}?")
    raise unknown("setting", key, known)


def assigned[Settings](settings: Settings, options: dict[str, Any]) -> Settings:
    for key, value in options.items():
        assign(settings, key, value)
    return settings


def update(config: Config, settings: dict[str, Any]) -> None:
    """Assign dotted keys. A budget among them replaces the whole of the earlier one."""
    if any(key.startswith("budget.") for key in settings):
        config.budget.minutes = config.budget.steps = None
    assigned(config, settings)
    if config.budget.minutes is None and config.budget.steps is None:
        raise InputError("a run needs budget.minutes or budget.steps")


def as_yaml(config: Any) -> str:
    return yaml.safe_dump(dataclasses.asdict(config), sort_keys=False, allow_unicode=True)


def from_dict(settings: dict[str, Any]) -> Config:
    """A stored configuration. Nothing in it is interpreted."""
    return assigned(Config(env_version=1), flatten(settings))  # the version from before that setting
