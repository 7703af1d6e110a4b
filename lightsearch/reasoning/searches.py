"""The policies that `search=` names, and their settings."""

import dataclasses
import inspect
import re
from typing import Any

from lightsearch.config.calls import call
from lightsearch.config.code import Code, is_reference
from lightsearch.config.schema import Part, parse, plain
from lightsearch.errors import InputError, unknown
from lightsearch.mcts import PUCT, Beam, BestFirst, Chains, EPTree, Frontier, Gumbel, SequencePolicy, StepSearch
from lightsearch.reasoning.text_settings import parse_stop_sequences
from lightsearch.signatures import get_signature

SEARCHES: dict[str, tuple[Any, dict[str, Any], str]] = {
    "chains": (Chains, {}, "independent samples"),
    "eptree": (EPTree, {}, "TreeRL's: fork at the most surprising tokens"),
    "eptree_random": (EPTree, {"random": True}, "its ablation: fork anywhere"),
    "frontier": (Frontier, {}, "DeepSearch's, guided by the reference answer"),
    "beam": (Beam, {}, "keep the best-scored steps of each level"),
    "best_first": (BestFirst, {}, "BFS-Prover's length-normalised log-probability"),
    "puct": (PUCT, {"simulations": 32, "unvisited": "parent"}, "AlphaZero's rule over sampled steps"),
    "gumbel": (Gumbel, {"simulations": 32}, "Gumbel MuZero's rule over sampled steps"),
}
_STEP_SETTINGS = ("width", "stop", "step_tokens", "rollouts")


def _find(name: str, label: str, code: Code) -> Any:
    if is_reference(name):
        return code.resolve(name, f"search.{label}")
    if name not in SEARCHES:
        raise unknown("search", name, SEARCHES)
    return SEARCHES[name][0]


def _is_factory(found: Any) -> bool:
    return inspect.isclass(found) or inspect.isfunction(found)


def _settings_of(found: Any) -> list[str]:
    own = [name for name in get_signature(found).parameters if name != "tokens"] if _is_factory(found) else []
    return own if hasattr(found, "stream") or inspect.isfunction(found) else [*own, *_STEP_SETTINGS]


def _describe(item: Any, code: Code) -> tuple[str, Part]:
    """The label and the settings of one entry of the list."""
    if isinstance(item, str):
        name = code.add_reference(item)
        return name.rpartition(":")[2], {"name": name}
    for name, (kind, _, _) in SEARCHES.items():
        if item is kind:
            return name, {"name": name}
        if type(item) is kind:
            if getattr(item, "tokens", None) is not None:
                raise InputError("all policies get the same budget: set budget={'tokens': ...}, not a policy's own")
            name = "eptree_random" if getattr(item, "random", False) else name
            return name, {"name": name} | {key: vars(item)[key] for key in _settings_of(kind) if key in vars(item)}
    label = getattr(item, "__name__", type(item).__name__).strip("<>")
    return label, {"name": code.add(item, f"search.{label}")}


def _choose(chosen: Any, code: Code) -> dict[str, Part]:
    if isinstance(chosen, str):
        chosen = [word.strip("'\" ") for word in chosen.strip("[] ").split(",") if word.strip()]
    entries = [_describe(item, code) for item in (chosen if isinstance(chosen, list | tuple) else [chosen])]
    if not entries or len(dict(entries)) < len(entries):
        raise InputError("search must list each policy once; for a variant, add search.LABEL.name=POLICY")
    return dict(entries)


def update_searches(searches: dict[str, Part], settings: dict[str, Any], code: Code) -> dict[str, Part]:
    """Apply the keys `search`, `search.LABEL.name`, `search.LABEL.KEY` and `search.KEY` (for all that have KEY)."""
    if "search" in settings:
        chosen = _choose(settings["search"], code)
        kept = {label: part for label, part in searches.items() if chosen.get(label) == {"name": label}}
        searches = chosen | kept
    paths = {tuple(key.split(".", 2)[1:]): value for key, value in settings.items() if key != "search"}
    for (label, *rest), value in paths.items():
        if rest == ["name"]:
            if not re.fullmatch(r"\w[\w-]{0,60}", label):
                raise InputError(f"a policy's label is a short word, which {label!r} is not")
            searches[label] = _describe(value, code)[1] if isinstance(value, str) else _named(value, label, code)
    for path, value in sorted(paths.items(), key=lambda item: len(item[0])):
        if path[1:] == ("name",):
            continue
        if len(path) == 2 and path[0] not in searches:
            raise InputError(f"search.{'.'.join(path)} is for {path[0]!r}, which search= does not list")
        known = {label: _settings_of(_find(part["name"], label, code)) for label, part in searches.items()}
        if not (labels := [label for label in known if path[-1] in known[label] and path[:-1] in ((), (label,))]):
            if path[-1] in (key for kind, _, _ in SEARCHES.values() for key in _settings_of(kind)):
                raise InputError(f"search.{'.'.join(path)} is no setting of {', '.join(path[:-1] or searches)}")
            choices = [
                ".".join([*path[:-1], key]) for label in known for key in known[label] if path[:-1] in ((), (label,))
            ]
            raise unknown("setting", "search." + ".".join(path), {"budget.tokens", *(f"search.{c}" for c in choices)})
        for label in labels:
            searches[label][path[-1]] = _read(path[-1], value)
    return searches


def _named(item: Any, label: str, code: Code) -> Part:
    part = _describe(item, Code())[1]
    return part if part["name"] in SEARCHES else {"name": code.add(item, f"search.{label}")}


def _read(key: str, value: Any) -> Any:
    if key == "stop":
        return parse_stop_sequences(value)
    return plain(key, parse(value) if isinstance(value, str) else value)


def build_search(label: str, part: Part, code: Code) -> SequencePolicy:
    """A policy for games is set to search steps. A built-in one's `part` gains its defaults, for the record."""
    found, key = _find(part["name"], label, code), f"search.{label}"
    over_steps = not hasattr(found, "stream") and not inspect.isfunction(found)
    steps = {name: part[name] for name in _STEP_SETTINGS if name in part and over_steps}
    arguments = SEARCHES.get(part["name"], (None, {}))[1] | {name: part[name] for name in part if name not in steps}
    policy = call(key, found, arguments) if _is_factory(found) else found
    built = [policy]
    if not hasattr(policy, "stream"):
        if not hasattr(policy, "search"):
            raise InputError(f"{key}: {type(policy).__name__} is no SequencePolicy, and has no method search()")
        built.append(policy := call(key, StepSearch, steps, policy=policy))
    for each in built if part["name"] in SEARCHES else []:
        names = (field.name for field in dataclasses.fields(each) if field.name not in ("tokens", "policy"))
        part |= {name: plain(name, getattr(each, name)) for name in names}
    return policy
