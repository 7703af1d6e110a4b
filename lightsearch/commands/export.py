from argparse import Namespace
from typing import Any

from lightsearch.commands.words import run_and_settings
from lightsearch.errors import unknown
from lightsearch.reasoning.export import export

_KEYS = ("format", "out", "search")


def run(options: Namespace) -> dict[str, Any]:
    folder, settings = run_and_settings(options.words)
    settings.pop("code", None)  # every printed command has it, but stored trees need none
    for key in settings.keys() - set(_KEYS):
        raise unknown("setting", key, _KEYS)
    written = export(folder, **settings)
    print(f"Wrote {written['rows']:,} rows to {written['out']}")
    print("Give TRL's trainer max_length=None: its default cuts off responses at 1,024 tokens.")
    return written
