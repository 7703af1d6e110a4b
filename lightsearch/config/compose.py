"""From a preset, a user's YAML file and overrides to one `Config`."""

import dataclasses
import re
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_type_hints

import hydra
import yaml
from hydra.core.global_hydra import GlobalHydra
from omegaconf import OmegaConf

from lightsearch import configs
from lightsearch.config.backend import settle_backend
from lightsearch.config.code import Code, find_game, is_reference
from lightsearch.config.schema import PARTS, Config, flatten, takes_code, update
from lightsearch.config.yaml_documents import load_yaml
from lightsearch.errors import InputError, unknown

GROUPS = Path(configs.__file__).resolve().parent
_FOR_LANGUAGE = ("treerl", "deepsearch", "grpo")
_RESOLVED_KEYS = {"out", "seed", "device", "precision", "threads", "search", "backend"}
_RUN_FILE_NAMES = ("system.json", "sources.json", "checkpoint.pt", "metrics.jsonl", "results.json", "trees", ".lock")
_FOR_RULES_ONLY = ("learner.td_lambda", "selfplay.full_share", "selfplay.cheap_simulations", "selfplay.cache_megabytes")


def options(group: str) -> dict[str, str]:
    """A group's options, each with the comment that opens its file."""
    found = {}
    for path in sorted((GROUPS / group).glob("*.yaml")):
        lines = path.read_text(encoding="utf-8").splitlines()
        found[path.stem] = next(line for line in lines if "@package" not in line).removeprefix("# ")
    return found


def compose_groups(**choices: str) -> dict[str, Any]:
    """Let Hydra compose one option of each group, and leave a caller's own Hydra as it was."""
    for group, option in choices.items():
        if option not in options(group):
            raise unknown(group, option, options(group))
    callers, GlobalHydra.instance().hydra = GlobalHydra.instance().hydra, None
    try:
        with hydra.initialize_config_dir(str(GROUPS), version_base="1.3"):
            composed = hydra.compose(overrides=[f"+{group}={option}" for group, option in choices.items()])
    finally:
        GlobalHydra.instance().hydra = callers
    return OmegaConf.to_container(composed)  # type: ignore[return-value]


def _list_text_keys(schema: Any, prefix: str = "") -> set[str]:
    """Return the dotted keys of the dataclass `schema` whose values are strings or lists of strings."""
    text_keys = set()
    for name, annotation in get_type_hints(schema).items():
        member_types = get_args(annotation) if isinstance(annotation, UnionType) else (annotation,)
        if dataclasses.is_dataclass(annotation):
            text_keys |= _list_text_keys(annotation, f"{prefix}{name}.")
        elif {str, list[str], tuple[str, ...]} & set(member_types):
            text_keys.add(prefix + name)
    return text_keys


def is_resolved_config(settings: dict[str, Any]) -> bool:
    """Return whether a file's `settings` are complete, as a run stores them and as `--config` prints them."""
    return settings.keys() >= _RESOLVED_KEYS and isinstance(settings["search"], dict)


def is_in_run_directory(path: Path) -> bool:
    return any(path.resolve().with_name(name).exists() for name in _RUN_FILE_NAMES)


def _detach_from_run(path: Path, settings: dict[str, Any], has_out_override: bool) -> dict[str, Any]:
    """Return resolved `settings` that cannot continue the run that stored them.

    Outside a run directory, a copy of config.yaml cannot be told from the saved output of `--config`, whose `out` and
    `resume` are the user's own. So such a file is refused if its `out` holds a run.
    """
    if is_in_run_directory(path):
        return {key: value for key, value in settings.items() if key not in ("out", "resume")}
    out = settings["out"]
    if out and not has_out_override and is_in_run_directory(Path(str(out)).expanduser() / "config.yaml"):
        raise InputError(
            f"{path} may be a copy of the settings of the run in {out}: add out=NEW to start a new run, "
            f"or out={out} to use that directory"
        )
    return settings


def read_file(path: Path, has_out_override: bool = False, is_for_game: bool = False) -> dict[str, Any]:
    """Return the settings in a YAML file.

    has_out_override: whether a later layer sets `out`.
    is_for_game: whether `search.stop` is an argument of any type, as opposed to a list of stop sequences.
    """
    from lightsearch.reasoning.config import ReasonConfig
    from lightsearch.tuning.config import TuningConfig

    text_keys = {key for schema in (Config, ReasonConfig, TuningConfig) for key in _list_text_keys(schema)}
    text_keys.remove("model")  # a group of settings in `Config`
    if not is_for_game:
        text_keys.add("search.stop")
    try:
        settings = load_yaml(path.read_bytes(), text_keys, is_typed_by_user=True)
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"cannot read {path}: {' '.join(str(error).split())}") from None
    if settings is None:
        return {}
    if not isinstance(settings, dict):
        raise InputError(f"{path} must hold settings as `key: value` lines")
    if is_resolved_config(settings):
        settings = _detach_from_run(path, settings, has_out_override)
    defaults = dataclasses.asdict(Config())  # a heading with nothing under it sets nothing
    return {
        key: value for key, value in settings.items() if not (value is None and isinstance(defaults.get(key), dict))
    }


def _name_object(key: str, part: Any, code: Code) -> dict[str, Any]:
    """Settings that stand for a class or an object given from Python."""
    from lightsearch.config.parts import BUILT_IN_PARTS

    for name, kind in BUILT_IN_PARTS.get(key, {}).items():
        if part is kind:
            return {key: name}
        if type(part) is kind and dataclasses.is_dataclass(part):
            return {key: name} | flatten(vars(part), f"{key}.")
    return {key: code.add(part, key)}


def _normalise(overrides: dict[str, Any], code: Code) -> dict[str, Any]:
    """Dotted keys with plain values, and each part chosen by its own key."""
    settings = {}
    for key, value in flatten(overrides).items():
        key = key.removesuffix(".name") if key in (f"{part}.name" for part in PARTS) else key
        if not takes_code(key) or isinstance(value, int | float | list | None):
            settings[key] = value
        elif isinstance(value, str):
            settings[key] = code.add_reference(value)
        else:
            settings |= _name_object(key, value, code)
    return settings


def _apply(config: Config, settings: dict[str, Any]) -> None:
    """Choosing a game or a part drops the arguments that were meant for the one before."""
    env = str(settings.get("env", config.env))
    if env != config.env and not (env.startswith("atari:") and config.env.startswith("atari:")):
        config.env_args = {}
    for part in PARTS:
        if part in settings and (name := str(settings[part])) != getattr(config, part).get("name"):
            has_defaults = part != "play" and not is_reference(name)
            setattr(config, part, compose_groups(**{part: name})[part] if has_defaults else {"name": name})
    update(config, {key: value for key, value in settings.items() if key not in PARTS})


def _default_algo(layers: list[dict[str, Any]], code: Code) -> str:
    """AlphaZero where there are rules to search."""
    from lightsearch.games.catalogue import is_environment

    draft = Config()
    for layer in layers:
        _apply(draft, {key: value for key, value in layer.items() if key.partition(".")[0] in ("env", "env_args")})
    return "efficientzero_v2" if is_environment(find_game(draft.env, code), draft.env_args) else "alphazero"


def _read_preset(preset: str) -> dict[str, Any]:
    if preset not in options("preset"):
        from lightsearch.games import BUILT_IN

        if preset in BUILT_IN or is_reference(preset) or preset.startswith(("openspiel:", "gym:", "atari:")):
            raise InputError(f"{preset} is a game, not a preset: write env={preset}")
    return flatten(compose_groups(preset=preset))


def _base(settings: dict[str, Any], algo: str | None) -> dict[str, Any]:
    """A preset's settings. Under another algorithm, it keeps those of its own that still make sense."""
    if not settings:
        return flatten(compose_groups(algo=str(algo)))
    if algo in (None, settings["algo"]):
        return settings
    old, new = (flatten(compose_groups(algo=name)) for name in (settings["algo"], algo))
    own = {key: value for key, value in settings.items() if key not in old or old[key] != value}
    if old.get("model.learned") != new.get("model.learned"):
        return new | {
            key: value for key, value in own.items() if key.partition(".")[0] in ("env", "env_args", "budget")
        }
    switched_off = {key for key in old if key.startswith("model.") and not new.get(key)}
    replaced = [part for part in PARTS if old.get(f"{part}.name") != new.get(f"{part}.name")]
    if own.get("network.name"):
        new = {key: value for key, value in new.items() if not key.startswith("network.")}
    return new | {
        key: value for key, value in own.items() if key not in switched_off and key.partition(".")[0] not in replaced
    }


def _refuse_idle_settings(config: Config, layers: list[dict[str, Any]]) -> None:
    """A setting that this algorithm never reads must stay at its default."""
    defaults, settings = (flatten(dataclasses.asdict(each)) for each in (Config(), config))
    for key in (key for layer in layers for key in layer if settings.get(key) != defaults.get(key)):
        if key in _FOR_RULES_ONLY if config.model.learned else key.startswith("model."):
            raise InputError(f"{key} has no effect with algo={config.algo}")


def settle_folder(config: Any, usual_name: str) -> None:
    """Check `resume`, and give the run a name that a folder can have."""
    if config.resume not in (None, "auto") or (config.resume and not config.out):
        raise InputError("resume takes only 'auto', together with out=DIR")
    config.name = re.sub(r"[^\w.-]+", "_", config.name or usual_name).strip("_.") or "run"


def _tuning_config(
    preset: Any, base: dict[str, Any], layers: list[dict[str, Any]], name: str | None, code: Code
) -> Any:
    """None unless the settings are for a language model. base: the preset's."""
    algos = [str(layer["algo"]) for layer in (base, *layers) if "algo" in layer]
    if not algos and any("task" in layer for layer in layers):
        algos = [_FOR_LANGUAGE[0]]
    if base and (algos[0] in _FOR_LANGUAGE) != (algos[-1] in _FOR_LANGUAGE) and algos[-1] in options("algo"):
        raise InputError(f"algo={algos[-1]} does not fit {preset}: one is for language models, and the other is not")
    if not {*algos[:1], *algos[-1:]} & set(_FOR_LANGUAGE):
        return None
    from lightsearch.tuning.config import compose_tuning

    return compose_tuning(algos[-1], base, layers, name, code)


def compose(preset: str | Path | None, overrides: dict[str, Any], code: Code) -> Any:
    """Later layers win: defaults, the algorithm, the preset, a YAML file, overrides. Users' code joins `code`.

    It gives a `Config` or, for an algorithm that trains a language model, a `TuningConfig`.
    """
    layers, name = [overrides], None if preset is None else str(preset)
    path = Path(name) if name and name.lower().endswith((".yaml", ".yml")) else None
    if path:
        layers.insert(0, read_file(path, has_out_override="out" in overrides))
        preset, name = layers[0].pop("preset", None), path.stem
    preset = None if preset is None else str(preset)
    base = {} if preset is None else _read_preset(preset)
    if tuning := _tuning_config(preset, base, [flatten(layer) for layer in layers], name, code):
        return tuning
    if path:
        layers[0] = read_file(path, has_out_override="out" in overrides, is_for_game=True)
        layers[0].pop("preset", None)
    layers = [_normalise(layer, code) for layer in layers]

    config = Config()
    algo = next((str(layer["algo"]) for layer in reversed(layers) if "algo" in layer), None)
    if "model.learned" in layers[0] and layers[0].get("algo", algo) != algo:
        raise InputError(
            f"{name}.yaml spells out every setting of algo={layers[0]['algo']}, so algo={algo} would change nothing: "
            "start from the preset or env= instead"
        )
    algo = algo or (None if preset else _default_algo(layers, code))
    if f"{preset}_{algo}" in options("preset"):
        base = _read_preset(f"{preset}_{algo}")
    update(config, _base(base, algo))
    for layer in layers:
        _apply(config, layer)
    _refuse_idle_settings(config, layers)
    settle_backend(config, layers[-1], lags=True)
    if config.model.chance_weight != Config().model.chance_weight and not config.model.codes:
        raise InputError(f"model.chance_weight has no effect with algo={config.algo}")
    if config.model.widening != Config().model.widening and not config.model.wide_share:
        raise InputError("model.widening has no effect while model.wide_share is 0")
    if config.model.codes and config.model.value_prefix:
        raise InputError("model.codes does not go with a value prefix: add model.value_prefix=false")
    if config.env.startswith("atari:"):  # so that the run records its whole protocol
        from lightsearch.games.atari import AtariProtocol

        config.env_args = dataclasses.asdict(AtariProtocol.of(config.env_args))

    if not config.env:
        raise InputError(f"name a preset ({', '.join(options('preset'))}) or a game, as in env=othello")
    own_game = config.env.rpartition(":")[2] if not name or "env" in layers[-1] else name
    settle_folder(config, own_game)
    return config
