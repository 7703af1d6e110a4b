"""Read the settings whose values are typed as prompt text, where a shell makes a line break hard to enter."""

import re
from typing import Any

from lightsearch.config.schema import parse
from lightsearch.mcts.sequences.sampler import as_stop

_LATEX_COMMANDS = (
    "nabla|natural|ncong|ne|nearrow|neg|neq|newcommand|newline|nexists|ngeq|ngtr|ni|nleq|nless|nmid|noindent|nolimits"
    "|newpage|nonumber|not|notag|notin|nparallel|nsim|nsubseteq|nsupseteq|nu|nwarrow"
)
_ESCAPED_LINE_BREAK = re.compile(rf"(?<!\\)\\(?!(?:{_LATEX_COMMANDS})(?![A-Za-z]))n")


def unescape_line_breaks(text: str) -> str:
    """Replace each backslash-n by a line break, unless it starts a LaTeX command such as \\neq."""
    return _ESCAPED_LINE_BREAK.sub("\n", text)


def parse_stop_sequences(value: Any) -> list[str]:
    """Return the sequences of `value`: a list, one sequence, or a list in brackets. [INST] is one sequence."""
    if isinstance(value, str) and re.fullmatch(r"\[(|\s*[\"'].*|.*,.*)\]", value, re.DOTALL):
        value = parse(value)
    return [unescape_line_breaks(sequence) for sequence in as_stop(() if value is None else value)]
