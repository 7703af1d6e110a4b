from argparse import Namespace
from typing import Any

from lightsearch.config.compose import options as group_options
from lightsearch.errors import InputError
from lightsearch.games import BUILT_IN
from lightsearch.games.atari_scores import RANDOM_AND_HUMAN
from lightsearch.games.openspiel import openspiel_names
from lightsearch.games.reasoning.generated import GENERATED
from lightsearch.games.reasoning.tasks import ON_THE_HUB
from lightsearch.reasoning.searches import SEARCHES


def run(options: Namespace) -> dict[str, Any]:
    if options.words:
        raise InputError("list takes no arguments")
    groups = {"presets": "preset", "algorithms": "algo", "searches": "search", "networks": "network"}
    listing: dict[str, Any] = {title: group_options(group) for title, group in groups.items()}
    for title, group in groups.items():
        print(f"{title} ({'train NAME' if group == 'preset' else f'{group}=NAME'})")
        for name, summary in listing[title].items():
            print(f"  {name:19}  {summary}")
    try:
        names = openspiel_names()
        openspiel = ", ".join(names)
    except InputError as missing:
        names, openspiel = [], str(missing)
    print("environments (env=NAME)")
    print(f"  {'compiled':21}{', '.join(BUILT_IN)}")
    print(f"  {'my_file.py:MyGame':21}your own game: see docs/games.md")
    print(f"  {'my_file.py:make_env':21}your own Gymnasium environment: see docs/environments.md")
    print(f"  {'gym:ID':21}any of Gymnasium's or MiniGrid's, or gym:dm_control/DOMAIN-TASK-v0")
    print(f"  {'atari:GAME':21}any of ale-py's; those of Atari 100k are {', '.join(RANDOM_AND_HUMAN)}")
    print(f"  {'openspiel:NAME':21}{openspiel}")
    print("reasoning searches (reason search=NAME)")
    for name, (_, _, summary) in SEARCHES.items():
        print(f"  {name:21}{summary}")
    listing |= {"reasoning_searches": list(SEARCHES), "reasoning_tasks": [*GENERATED, *ON_THE_HUB]}
    print("reasoning tasks (reason task=NAME)")
    print(f"  {'generated':21}{', '.join(GENERATED)}")
    print(f"  {'on the hub':21}{', '.join(ON_THE_HUB)}, or any OWNER/NAME")
    print(f"  {'my_problems.jsonl':21}your own JSONL, CSV or Parquet file: see docs/tasks.md")
    prefixed = [*(f"openspiel:{name}" for name in names), *(f"atari:{name}" for name in RANDOM_AND_HUMAN)]
    return listing | {"environments": [*BUILT_IN, *prefixed]}
