from argparse import Namespace
from typing import Any

from lightsearch.commands.words import runs_and_settings
from lightsearch.reports.report import report
from lightsearch.runs.progress import printable


def run(options: Namespace) -> dict[str, Any]:
    runs, settings = runs_and_settings(options.words)
    result = report(*runs, **settings)
    print(printable("\n".join([*result["notes"], f"The report is in {result['out']}"])))
    return result
