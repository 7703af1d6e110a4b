"""Build the task and the sampler that a `ReasonConfig` names."""

from typing import Any

from lightsearch.config.code import Code, is_reference
from lightsearch.errors import InputError, numbered
from lightsearch.games import Problem, ReasoningTask, load_task, make_verifier
from lightsearch.reasoning.config import SAMPLING, LanguageConfig, ReasonConfig
from lightsearch.reasoning.grading import can_judge
from lightsearch.world_models import LocalSampler, ServerSampler
from lightsearch.world_models.language.prompt_template import list_template_columns
from lightsearch.world_models.language.text import TextSampler


def pick(config: LanguageConfig, *names: str) -> dict[str, Any]:
    return {name: getattr(config, name) for name in names}


def build_task(config: LanguageConfig, code: Code, key: str = "task") -> ReasoningTask:
    """key: the setting that `config.task` came from."""
    verifier: Any = code.resolve(config.verifier, "verifier") if is_reference(config.verifier) else config.verifier
    options = pick(config, "threshold", "verifier_seconds")
    if isinstance(config, ReasonConfig) and config.prompt is not None:
        problem = Problem(config.prompt, config.answer, {"question": config.prompt, "answer": config.answer}, 1)
        verifier = make_verifier("math" if verifier == "auto" else verifier, **options)
        if can_judge(verifier, problem):
            verifier.check(problem)
        elif config.scorer == "reference":
            raise InputError("scorer=reference needs one: add answer=")
        return ReasoningTask([problem], verifier)
    task = str(config.task)
    return load_task(
        code.resolve(task, key) if task.startswith("python:") else task,
        limit=config.limit,
        split=config.split,
        columns=config.columns,
        verifier=verifier,
        skip_bad_rows=config.skip_bad_rows,
        task_args=config.task_args,
        template_columns=list_template_columns(config.prompt_template or ""),
        **options,
    )


def build_sampler(config: ReasonConfig) -> TextSampler:
    sampling = pick(config, *SAMPLING)
    if config.server is None:
        return LocalSampler(config.model, **pick(config, "device", "precision", "batch", "cache_megabytes"), **sampling)
    connection = pick(config, "served_model", "concurrency", "timeout", "retries", "server_filter_order")
    return ServerSampler(config.server, config.model, send_api_key=config.is_server_named, **connection, **sampling)


def prompt_faults(problems: list[Problem], sampler: TextSampler) -> dict[int, str]:
    """Why the model cannot take a prompt, by its problem's number."""
    faults = {}
    for problem in problems:
        try:
            sampler.prompt(problem)
        except InputError as error:
            faults[problem.number or 0] = str(error)
    return faults


def drop_faulty(task: ReasoningTask, faults: dict[int, str], allowed: bool) -> None:
    """Refuse these problems, or else move them to `task.skipped`."""
    task.problems = [problem for problem in task.problems if problem.number not in faults]
    if faults and not (allowed and task.problems):
        raise InputError(numbered("row", faults) + "; skip_bad_rows=true leaves such rows out" * bool(task.problems))
    task.skipped |= faults
