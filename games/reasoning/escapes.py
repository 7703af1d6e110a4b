"""Detect LaTeX commands whose backslash JSON, YAML or Python has read as an escape sequence."""

import re

# For each control character: the letter of its escape sequence, and the remainders of LaTeX commands with that letter.
# Tabs, newlines and page breaks also occur in intact text, so their patterns exclude ordinary words.
_ESCAPES = {
    "\a": ("a", r"[a-z]+"),
    "\b": ("b", r"[a-z]+"),
    "\x1b": ("e", r"[a-z]{2,}"),
    "\f": ("f", r"rac|box|orall|lat|rown"),
    "\v": ("v", r"ec|ar[a-z]+|dots|ee|ert|space"),
    "\r": ("r", r"ight[a-z]*|ho|angle|floor|ceil|vert|brace|m"),
    "\t": (
        "t",
        r"imes|heta|frac|binom|riangle[a-z]*|ilde|herefore|extstyle|ext[a-z]{0,6}(?=\s?\{)"
        r"|anh?(?=\s?[({\\^\d]| [A-Za-z]\b)|(?<=[^\n\t]\t)(?:o|au)(?=[ \\$^_}\d])",
    ),
    "\n": ("n", r"eq(?![.(]|\s*=)|abla|otin|mid|leq|geq|ewline|(?<=[ ({]\$\n)u|(?<=\w \n)e(?= [-\d\\])"),
    "\u2028": ("L", r"ambda|eftarrow|eftrightarrow|ongrightarrow"),
    "\u2029": ("P", r"hi|si|i|r"),
}
_ESCAPED_COMMAND = re.compile(
    "|".join(f"{character}(?:{remainders})(?![A-Za-z])" for character, (_, remainders) in _ESCAPES.items())
)


def describe_escaped_command(text: str) -> str | None:
    """Return an error message for the first LaTeX command in `text` that became a control character, else None."""
    match = _ESCAPED_COMMAND.search(text)
    if match is None:
        return None
    character = match[0][0]
    letter = _ESCAPES[character][0]
    command = f"\\{letter}{match[0][1:]}"
    return (
        f"has the control character U+{ord(character):04X} in place of the \\{letter} of {command}, because a single "
        f"backslash in double quotes starts an escape sequence: write \\{command}"
    )
