"""Every setting of `reason`. `docs/reasoning.md` explains them."""

import copy
import dataclasses
import math
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lightsearch.config.backend import Backend, require_named_cluster, settle_backend
from lightsearch.config.code import Code
from lightsearch.config.compose import is_in_run_directory, is_resolved_config, read_file
from lightsearch.config.schema import assign, flatten, parse, within
from lightsearch.errors import InputError, unknown
from lightsearch.games.reasoning.generated import GENERATED
from lightsearch.games.reasoning.tasks import DEFAULT_GENERATED_ROW_COUNT, Columns
from lightsearch.reasoning.searches import update_searches
from lightsearch.reasoning.text_settings import parse_stop_sequences, unescape_line_breaks
from lightsearch.world_models.language.address import KEY_VARIABLE, api_address
from lightsearch.world_models.language.sampling import DEFAULT_CHAT_TEMPLATE_DATE, MAX_TOKEN_COUNT, Sampling

TINY = "tiny"  # the model that a training run makes for itself
_RESPONSES_BY_DEFAULT = 8  # the default budget, in responses of the greatest length
_EXAMPLE = {"task": "arithmetic", "limit": 12, "max_tokens": 128}
_CHOICES = {
    "scorer": ("auto", "confidence", "reward_model", "reference"),
    "choose": ("auto", "vote", "weighted", "confidence", "reward_model"),
}
# What a run may change as it goes on: none of these alters a problem's search.
_PLACEMENT = ("device", "threads", "batch", "cache_megabytes", "backend", "workers")
RESUMABLE = ("limit", "columns", *_PLACEMENT, "server", "concurrency", "timeout", "retries")  # rows have fingerprints
SAMPLING = tuple(sampling_field.name for sampling_field in dataclasses.fields(Sampling))


@dataclass
class TokenBudget:
    tokens: int | None = within(None, 1, 2**31 - 1)


@dataclass
class LanguageConfig:
    """What `reason` shares with training."""

    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    task: str | None = None
    task_args: dict[str, Any] = field(default_factory=dict)
    split: str | None = None
    columns: Columns = field(default_factory=Columns)
    limit: int | None = within(None, 1, 10**7)
    skip_bad_rows: bool = False
    system: str | None = None
    prompt_template: str | None = None
    prefill: str | None = None
    raw_prompt: bool = False
    chat_template_kwargs: dict[str, Any] = field(default_factory=dict)
    chat_template_date: str = DEFAULT_CHAT_TEMPLATE_DATE
    search: dict[str, Any] = field(default_factory=dict)  # by label
    max_tokens: int = within(512, 1, MAX_TOKEN_COUNT)
    temperature: float = within(0.7, 0, 100)
    top_p: float = within(1.0, 1e-6, 1)
    top_k: int = within(0, 0, 2**31 - 1)
    min_p: float = within(0.0, 0, 1)
    stop: list[str] = field(default_factory=list)
    seed: int = within(0, 0, 2**31 - 1)
    verifier: str = "auto"
    threshold: float = within(1.0, -1e30)
    verifier_seconds: float = within(5.0, 0.001, 1e6)
    device: str = "auto"
    precision: str = "auto"
    threads: int | None = within(None, 1, 1024)
    batch: int = within(256, 1, 2**16)
    cache_megabytes: int | None = within(None, 1, 2**31 - 1)
    workers: int | None = within(None, 0, 2**16)
    backend: Backend = field(default_factory=Backend)
    out: str | None = None


@dataclass
class ReasonConfig(LanguageConfig):
    prompt: str | None = None
    answer: str | None = None
    budget: TokenBudget = field(default_factory=TokenBudget)
    reward_model: str | None = None
    scorer: str = "auto"
    choose: str = "auto"
    server: str | None = None
    served_model: str | None = None
    concurrency: int = within(32, 1, 1000)
    timeout: float = within(600.0, 0.001, 1e6)
    retries: int = within(3, 0, 100)
    server_filter_order: bool = False

    # Whether this user gave `server`, which then gets the API key. It is not a field, so no stored run can set it.
    is_server_named = False


def _is_search(key: str) -> bool:
    return key.partition(".")[0] == "search"


def _assign_setting(config: LanguageConfig, key: str, value: Any) -> None:
    if key == "stop":
        config.stop = parse_stop_sequences(value)
    else:
        assign(config, key, value)


def build_sampling(config: LanguageConfig) -> Sampling:
    return Sampling(**{name: getattr(config, name) for name in SAMPLING})


def apply(config: LanguageConfig, settings: dict[str, Any], code: Code) -> None:
    """settings: with dotted keys. The user's own files and objects join `code`."""
    for key, value in settings.items():
        if key.endswith("key"):
            raise InputError(f"a key is no setting, since those are saved: put it in the variable {KEY_VARIABLE}")
        if key in ("verifier", "task", "held_out.task") and not isinstance(value, str | Path | None):
            value = code.add(value, key)
        elif key == "verifier":
            value = code.add_reference(str(value))
        elif key in ("model", "reward_model") and not isinstance(value, str | Path | None):
            raise InputError(f"{key} must be a name or a folder; a loaded model goes into a LocalSampler")
        elif key.startswith(("task_args.", "chat_template_kwargs.")) and isinstance(value, str):
            value = parse(value)
        elif key in ("columns.context", "columns.options") and isinstance(value, list | tuple):
            value = ",".join(map(str, value))
        elif key in ("prompt_template", "prefill") and isinstance(value, str):
            value = unescape_line_breaks(value)
        if not _is_search(key) and (key, value) != ("resume", "auto"):  # a matching `out` always goes on
            _assign_setting(config, key, value)
    build_sampling(config)  # validates the settings before a model is loaded
    config.search = update_searches(config.search, {k: v for k, v in settings.items() if _is_search(k)}, code)


def anchored(name: Any) -> Any:
    """A path made absolute, so that the run goes on from any folder. Any other name stays as it is."""
    is_path = name and name not in GENERATED and os.path.exists(os.path.expanduser(name))
    return str(Path(name).expanduser().resolve()) if is_path else name


def _finish(config: ReasonConfig, given: dict[str, Any]) -> None:
    if config.prompt is not None and config.task is not None:
        raise InputError("give either prompt= or task=, not both")
    if config.answer is not None and config.prompt is None:
        raise InputError("answer= goes with prompt=; a file's column is named with columns.answer=")
    settle_backend(config, given)
    if config.server and config.backend.name == "ray":
        raise InputError("a server does the work that workers would: raise concurrency, without backend=ray")
    config.server = config.server and api_address(config.server)
    for key, choices in _CHOICES.items():
        if getattr(config, key) not in choices:
            raise unknown(f"value of {key}", getattr(config, key), choices)
        if getattr(config, key) == "reward_model" and not config.reward_model:
            raise InputError(f"{key}=reward_model needs one: add reward_model=NAME")
    for key in ("model", "task", "reward_model"):
        setattr(config, key, anchored(getattr(config, key)))


def compose(file: str | Path | None, overrides: dict[str, Any], code: Code) -> ReasonConfig:
    """Later layers win: defaults, a YAML file, overrides. With neither task nor prompt, a small example."""
    if file is not None and not str(file).lower().endswith((".yaml", ".yml")):
        raise InputError(f"expected key=value or a YAML file, not {str(file)!r}: did you mean task= or prompt=?")
    file_settings = read_file(Path(file), has_out_override="out" in overrides) if file else {}
    layers = [flatten(file_settings), flatten(overrides)]
    given = {key for layer in layers for key in layer}
    config, is_example = ReasonConfig(), not given & {"task", "prompt"}
    may_be_stored = file and (is_in_run_directory(Path(file)) or is_resolved_config(file_settings))
    config.is_server_named = "server" in (overrides if may_be_stored else given)
    if "search" not in given and not any(_is_search(key) and key.endswith(".name") for key in layers[0]):
        layers.insert(0, {"search": "eptree" if "prompt" in given else "chains,eptree"})
    for layer in [_EXAMPLE] * is_example + layers:
        apply(config, layer, code)
    if "budget.tokens" not in given and (config.prompt is None or len(config.search) > 1):
        config.budget.tokens = _RESPONSES_BY_DEFAULT * config.max_tokens
    _finish(config, layers[-1])
    return config


def restore(config: LanguageConfig, stored: dict[str, Any]) -> None:
    config.search = copy.deepcopy(stored["search"])
    for key, value in flatten(stored).items():
        if not _is_search(key):
            _assign_setting(config, key, value)


def from_stored(stored: dict[str, Any], overrides: dict[str, Any], code: Code) -> ReasonConfig:
    """A run's own settings, which name code without handing it over, with the user's on top."""
    restore(config := ReasonConfig(), stored)
    apply(config, flatten(overrides), code)
    config.is_server_named = "server" in overrides
    _finish(config, flatten(overrides))
    require_named_cluster(config, flatten(overrides))
    return config


def _get_row_limit(settings: dict[str, Any]) -> float:
    return settings["limit"] or (DEFAULT_GENERATED_ROW_COUNT if settings["task"] in GENERATED else math.inf)


def _adopt_stored_date(path: Path, stored: dict[str, Any], config: LanguageConfig) -> dict[str, Any]:
    """Give `config` the date in the prompts of a run without `chat_template_date`. Return `stored` with that key."""
    if "chat_template_date" not in stored and config.model != TINY:
        from lightsearch.reasoning.stored_date import find_stored_date  # it imports torch

        date = find_stored_date(path, list(stored["search"]), config.model, Sampling(system=stored["system"]))
        config.chat_template_date = date or config.chat_template_date
    return {"chat_template_date": config.chat_template_date} | stored


def _adopt_stored_filter_order(stored: dict[str, Any], config: ReasonConfig) -> dict[str, Any]:
    """Keep the server's own order of filters for a run that sampled in it. Return `stored` with that key."""
    predates_fixed_order = "min_p" not in stored and bool(stored["server"]) and stored["top_p"] < 1
    stored = {"server_filter_order": predates_fixed_order} | stored
    config.server_filter_order |= stored["server_filter_order"]
    return stored


def require_same_run(
    path: Path, stored: dict[str, Any], config: LanguageConfig, resumable: tuple[str, ...] = RESUMABLE
) -> None:
    """Policies may be added or left out, but none may change. `config` adopts what an older run left implicit."""
    stored = _adopt_stored_date(path, stored, config)
    if isinstance(config, ReasonConfig):
        stored = _adopt_stored_filter_order(stored, config)
    new, shared = dataclasses.asdict(config), stored["search"].keys() & config.search.keys()
    before, after = (flatten(each | {"search": {key: each["search"][key] for key in shared}}) for each in (stored, new))
    before = flatten(dataclasses.asdict(type(config)())) | before  # a run stored before a setting existed
    if "limit" in resumable and _get_row_limit(after) < (stored_limit := _get_row_limit(before)):
        extent = "all rows of its task" if stored_limit == math.inf else f"limit={stored_limit}"
        raise InputError(
            f"the run in {path} has {extent}, and limit can only be raised: "
            f"choose another out= for limit={_get_row_limit(after)}"
        )
    for key in sorted(before.keys() | after.keys()):
        if before.get(key) != after.get(key) and not {key, key.partition(".")[0]} & {*resumable, "out"}:
            raise InputError(
                f"the run in {path} has {key}={before.get(key)}, not {after.get(key)}: choose another out=. "
                f"A run that goes on may change only {', '.join(resumable)}"
            )
