from argparse import Namespace
from typing import Any

from lightsearch.commands.words import subject_and_settings
from lightsearch.runs.progress import printable
from lightsearch.scaling.grid import alternatives
from lightsearch.scaling.sweep import sweep


def run(options: Namespace) -> dict[str, Any]:
    preset, texts = subject_and_settings(options.words, untyped=())
    settings, grid = {}, {}
    for key, text in texts.items():
        choices = [text] if key in ("out", "system") else alternatives(text)
        values = [subject_and_settings(["", f"{key}={choice}"])[1][key] for choice in choices]
        if choices == [text]:
            settings[key] = values[0]
        else:
            grid[key] = values
    if preset and len(presets := alternatives(preset)) > 1:
        grid["preset"] = presets
    runs = sweep(preset, grid=grid, **settings)
    for each in runs:
        print(printable(f"{each.status:10}{each.path}"))
    listed = [{"out": str(each.path), "settings": each.settings, "status": each.status} for each in runs]
    return {"runs": listed, "problems": {str(each.path): each.error for each in runs if each.status == "failed"}}
