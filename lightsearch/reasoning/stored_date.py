"""The date in the prompts of a run that was stored without `chat_template_date`, whose template read the clock."""

import dataclasses
import datetime
from pathlib import Path
from typing import Any

from lightsearch.errors import InputError
from lightsearch.games import Problem
from lightsearch.reasoning.records import Records
from lightsearch.world_models.language.chat import Chat
from lightsearch.world_models.language.loading import load
from lightsearch.world_models.language.sampling import Sampling

_MAX_AGE_DAYS = 731


def find_stored_date(run_directory: Path, labels: list[str], model: str, sampling: Sampling) -> str | None:
    """Return the latest date that reproduces the run's first stored prompt, or None if there is no such date."""
    record: Any = next((record for label in labels for record in Records(run_directory, label)), None)
    try:
        tokenizer = load("AutoTokenizer", model) if record else None
    except InputError:  # loading the model reports it
        return None
    if tokenizer is None or "strftime_now" not in str(tokenizer.chat_template):
        return None
    for age_days in range(-1, _MAX_AGE_DAYS):  # in another time zone, it may be tomorrow
        date = str(datetime.date.today() - datetime.timedelta(days=age_days))
        chat = Chat(tokenizer, dataclasses.replace(sampling, chat_template_date=date))
        if chat.encode_prompt(Problem(record["prompt"])) == record["prompt_tokens"]:
            return date
    return None
