"""Rewrite an answer in one LaTeX notation, and parse plain numbers exactly."""

import re
import unicodedata
from fractions import Fraction

TEXT_START = "\N{INVISIBLE SEPARATOR}"  # replaces `\text{`, so that a unit can be distinguished from a variable
GROUPED_DIGITS = r"[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3}"  # 1,200,000, or the Indian 12,00,000
GROUPED_NUMBER = re.compile(rf"(?<![\d.])(?<!\d,)(?:{GROUPED_DIGITS})(?!,?\d)")
DASHES = str.maketrans(dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212\ufe63\uff0d", "-"))

_MAX_NUMBER_LENGTH = 500
_MIN_ROUNDED_DECIMALS = 6
_MIN_ROUNDED_SIGNIFICANT_DIGITS = 5
_FLOAT_DIGITS = 15  # further significant digits of a printed float64 are rounding error

_COMMANDS = {
    "\u00d7\u00b7\u22c5\u2219\u2217": r"\times",
    "÷": r"\div",
    "±": r"\pm",
    "∓": r"\mp",
    "∞": r"\infty",
    "≤⩽": r"\le",
    "≥⩾": r"\ge",
    "≠": r"\ne",
    "≈": r"\approx",
    "\u222a": r"\cup",
    "∩": r"\cap",
    "∈": r"\in",
    "∅": r"\emptyset",
    "∠": r"\angle",
    "\u211d": r"\mathbb{R}",
    "°º˚": r"^\circ",
    "℃": r"^\circ C",
    "℉": r"^\circ F",
    "π": r"\pi",
    "θ": r"\theta",
    "\u03b1": r"\alpha",
    "β": r"\beta",
    "\u03b3": r"\gamma",
    "λ": r"\lambda",
    "\u00b5\u03bc": r"\mu",
    "ω": r"\omega",
    "\u03a9\u2126": r"\Omega",
}
_SYMBOLS = str.maketrans(
    {symbol: f"{command} " for symbols, command in _COMMANDS.items() for symbol in symbols}
    | {"√": r"\sqrt ", "∛": r"\sqrt[3]", "\u2044": "/", "\u2215": "/", "⟨": "(", "⟩": ")", TEXT_START: ""}
)
_FUNCTIONS = "sqrt|arcsin|arccos|arctan|sinh|cosh|tanh|sin|cos|tan|cot|log|ln|exp|pi"
_ARGUMENT = r"\s*\{((?:[^{}]|\{[^{}]*\})*)\}"
_TEXT_COMMAND = re.compile(rf"\\(?:text(?:normal|rm|it|sf|tt)?|math(?:rm|it|sf)|mbox){_ARGUMENT}|\{{\\rm ([^{{}}]*)\}}")
_STYLE_COMMAND = re.compile(
    rf"\\(?:textbf|mathbf|boldsymbol|bm|underline|operatorname|(?:text)?color\{{\w+\}}){_ARGUMENT}"
)
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"(?<=[\w)])\s?\*\*\s?(?=[-\d(])(?!.*\*\*\W*$)", "^"),
        (r"\*\*|`|\\(?:displaystyle|textstyle|(?:left|right|[bB]igg?[lr]?)(?![a-zA-Z]))", ""),
        (r"\\(?:color|phantom|hspace)\{[^{}]*\}|\\(?:[lL]arge|LARGE|[hH]uge)\b", " "),
        (r"^\['([^']*)'\]$", r"\1"),  # a list of one answer, as Python prints it
        (r"^\\\{ ?[a-z](?: ?\\in ?\\mathbb\{R\})? ?(?:\\mid|[|:])(.*(?:[<>]|\\[lgn]e).*)\\\}$", r"\1"),
        (r"(?<=\d)(?:,\\!\s*|\{,\})(?=\d{3}(?!\d))", ""),
        (r"(?<=\d)\{,\}(?=\d)", "."),
        (r"\{,\}", ","),
        (r"\\!", ""),
        (r"(?<!\\)\\[,;: ]|\\q?quad|~(?!=)", " "),
        (r"\\[dtc](frac|binom)", r"\\\1"),
        (r"\\(le|ge|ne)q(?:slant)?", r"\\\1"),
        (r"<=", r"\\le "),
        (r">=", r"\\ge "),
        (r"(?<=[ a-z])!=", r"\\ne "),
        (r"\\lt\b", "<"),
        (r"\\gt\b", ">"),
        (r"\\langle", "("),
        (r"\\rangle", ")"),
        (r"\\varnothing|^\\\{\s*\\\}$", r"\\emptyset"),
        (r"\\(?:euro|texteuro)\b", "€"),
        (r"\\pounds\b", "£"),
        (f"{TEXT_START}?¢", f"{TEXT_START} cents"),
        (r"\\pmod ?(\d+)", r"\\pmod{\1}"),
        (r"^(?:USD|US\\\$) ?(?=\d)", r"\\$"),
        (r"^EUR ?(?=\d)", "€"),
        (r"^GBP ?(?=\d)", "£"),
        (r"^(?:INR|Rs\.?) ?(?=\d)", "₹"),
        (rf"^{TEXT_START}?(?i:about |approximately |(?:the )?(?:final )?(?:answer|total)(?: is:?|:) ?)", ""),
        (r"(?<=\d)['\u2019](?=\d{3}(?!\d))", ""),
        (r"^(-?\d{1,3}(?: \d{3})+),(\d+)$", r"\1.\2"),
        (r"^(-?[1-9]\d{0,2})\.(\d{3}),(\d\d)$", r"\1\2.\3"),
        (r"^(-?[1-9]\d{0,2})\.(\d{3})\.(\d{3})$", r"\1\2\3"),
        (r"^[\"\u201c]([^\"]*)[\"\u201d]$|\u3002$", r"\1"),
        (r"\\%", "%"),
        (r"\^\s*\{\s*\\circ\s*\}|\^\s*\\circ|\\(?:text)?degree\b", r"^\\circ "),
        (rf"(?<![\\a-zA-Z])({_FUNCTIONS})(?![a-zA-Z])", r"\\\1"),
        (r"(?<![\\a-zA-Z])(?i:inf(?:inity)?)\b", r"\\infty"),
        (rf"(?<=\d)\^?\{{{TEXT_START}?(?:st|nd|rd|th)\}}|(?<=\d)\^?{TEXT_START}?(?:st|nd|rd|th)\b", ""),
        (r"(?<=\d) x (?=\d)|(?<=\d) ?x ?(?=10\^)", r"\\times "),
        (r"\^\s*(-\s*\d+(?:\.\d+)?|\d+(?:\.\d+)?)", r"^{\1}"),
        (r"(\.\d{0,9}?)(\d{1,9}?)\2{2,}\s*(?:\.\.\.|\\[lc]?dots)$", r"\1\\overline{\2}"),
        (r"(\.\d+)\s*(?:\.\.\.|\\[lc]?dots)$", r"\1"),
        (rf"(?<=[\d%]) *(?:{TEXT_START} *-+|\\text(?:en|em)dash(?:\{{\}})?) *(?=\d|\\\$)", "-"),  # a range
        (rf"^((?:\\\$)?[\d.,]+%?)--(?=(?:\\\$)?[\d.,]+(?:$|%| ?{TEXT_START}| [a-z]{{2}}))", r"\1-"),
        (rf"{TEXT_START}(?=\s*(?:[-\d($€£]|\\\$))", " "),
        (r"\s+", " "),
    ]
]
_SPACED_NUMBER = re.compile(r"(?<![\d.^_])(?<!\d )[1-9]\d{0,2}(?: \d{3})+(?![\d/]| \d)")
_DECIMAL = rf"(?:(?:{GROUPED_DIGITS}|\d+)(?:\.\d*)?|\.\d+)"
_SCIENTIFIC = re.compile(
    rf"({_DECIMAL})(?:[eE]([-+]?\d{{1,3}})|\s*(?:\\times|\\cdot|\*)\s*10\^\{{\s*([-+]?\s*\d{{1,3}})\s*\}})?", re.ASCII
)
_FRACTION = re.compile(
    rf"\\frac\{{ ?(-?{_DECIMAL}) ?\}}\{{ ?(-?{_DECIMAL}) ?\}}|({_DECIMAL}) ?/ ?({_DECIMAL})", re.ASCII
)
_MIXED_NUMBER = re.compile(r"(?<![\w.^/])(\d+)(?: ?\\frac\{(\d+)\}\{(\d+)\}| (\d+)/(\d+)(?![\d.]))(?!\s*\^(?!\\circ))")


def find_group_end(text: str, start: int) -> int | None:
    """Return the index after the brace or parenthesis that closes the one at `start`, or None if it stays open."""
    opening = text[start]
    depth = 0
    for token in re.compile(r"\\.|[{}]" if opening == "{" else r"[()]").finditer(text, start):
        if len(token[0]) == 1:
            depth += 1 if token[0] == opening else -1
        if not depth:
            return token.end()
    return None


def replace_unicode(text: str) -> str:
    """Replace mathematical Unicode characters by LaTeX. NFKC alone would turn 2² into 22, and 1½ into 11/2."""
    if text.isascii():
        return text

    def decompose(match: re.Match[str]) -> str:
        return unicodedata.normalize("NFKC", match[0])

    text = re.sub("[⁰¹²³⁴-⁹⁺⁻ⁿ]+", lambda match: f"^{{{decompose(match)}}}", text)
    text = re.sub("[₀-₉]+", lambda match: f"_{{{decompose(match)}}}", text)
    text = re.sub("[¼-¾⅐-⅞]", lambda match: "\\frac{" + decompose(match).replace("\u2044", "}{") + "}", text)
    return unicodedata.normalize("NFKC", text.translate(_SYMBOLS)).translate(DASHES)


def _remove_delimiters(text: str) -> str:
    """Remove the delimiters of math mode. An unpaired dollar sign beside a number is a currency, and is escaped."""
    text = re.sub(r"(?<!\\)\\[()\[\]]", "", text)
    dollar_sign = r"(?<!\\)\$"
    if len(re.findall(dollar_sign, text)) == 1:
        text = re.sub(rf"{dollar_sign}(?= ?[-.\d])|(?<=\d)\$", r"\\$", text)
    return re.sub(dollar_sign, "", text)


def _brace_arguments(text: str) -> str:
    r"""Put the arguments of commands and exponents in braces: `\frac12`, `\sqrt2`, `\sqrt(2)` and `2^(n+1)`."""
    for command in reversed(list(re.finditer(r"\\frac|\\binom|\\sqrt(?:\[\w+\])?|\^(?=\()", text))):
        is_binary = command[0] in (r"\frac", r"\binom")
        token_pattern = re.compile(r"\\[a-zA-Z]+|\w" if is_binary else r"\\pi|\d+(?:\.\d+)?|[a-zA-Z]")
        head, tail = text[: command.end()], text[command.end() :]
        for _ in range(2 if is_binary else 1):
            tail = tail.lstrip()
            if tail.startswith(("{", "(")) and (end := find_group_end(tail, 0)):
                argument = tail[1 : end - 1]
            elif token := token_pattern.match(tail):
                argument, end = token[0], token.end()
            else:
                break
            head += f"{{{argument}}}"
            tail = tail[end:]
        text = head + tail
    return text


def normalise_latex(answer: str) -> str:
    """Return `answer` without delimiters and styling, and with one spelling for each symbol."""
    text = _remove_delimiters(replace_unicode(answer))
    text = _STYLE_COMMAND.sub(r"\1", text)
    text = _TEXT_COMMAND.sub(lambda match: TEXT_START + (match[1] or match[2] or ""), text)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    text = _SPACED_NUMBER.sub(lambda match: match[0].replace(" ", ""), _brace_arguments(text))
    text = text.strip(f" {TEXT_START}")
    return text if text.endswith("..") else text.rstrip(f"., {TEXT_START}")


def expand_numbers(text: str) -> str:
    """Remove thousands separators, and write each mixed number as a sum."""

    def write_sum(match: re.Match[str]) -> str:
        whole, numerator, denominator = filter(None, match.groups())
        return f"({whole}+\\frac{{{numerator}}}{{{denominator}}})"

    return _MIXED_NUMBER.sub(write_sum, GROUPED_NUMBER.sub(lambda match: match[0].replace(",", ""), text))


def _parse_decimal(text: str) -> Fraction:
    return Fraction(text.replace(",", ""))


def _get_scale(scientific: re.Match[str]) -> Fraction:
    return Fraction(10) ** int((scientific[2] or scientific[3] or "0").replace(" ", ""))


def _parse_unsigned(text: str) -> Fraction | None:
    if match := _SCIENTIFIC.fullmatch(text):
        return _parse_decimal(match[1]) * _get_scale(match)
    if match := _FRACTION.fullmatch(text):
        numerator, denominator = map(_parse_decimal, filter(None, match.groups()))
        return numerator / denominator if denominator else None
    if match := _MIXED_NUMBER.fullmatch(text):
        whole, top, bottom = map(int, filter(None, match.groups()))
        return whole + Fraction(top, bottom) if bottom else None
    if match := re.fullmatch(r"(\d*\.(\d*))\\(?:overline|bar)\{(\d+)\}", text, re.ASCII):
        period = Fraction(int(match[3]), 10 ** len(match[3]) - 1)
        return Fraction(f"0{match[1]}") + period / 10 ** len(match[2])
    return None


def parse_number(text: str) -> Fraction | None:
    r"""Return the exact value of a normalised number, such as `1,200`, `4.5e3` or `-1\frac{1}{2}`, or else None."""
    if len(text) > _MAX_NUMBER_LENGTH:
        return None
    magnitude = _parse_unsigned(re.sub(r"^[-+] ?", "", text))
    return -magnitude if magnitude and text.startswith("-") else magnitude


def get_rounding_error(text: str, *, is_approximate: bool = False) -> Fraction:
    """Return how far a value may be from the decimal `text`: half a unit of its last digit, or 0 if it is exact.

    A decimal counts as rounded only with six decimals and five significant digits, so the relative error is at most
    5e-5. `is_approximate` removes that condition.
    """
    match = _SCIENTIFIC.fullmatch(text.lstrip("-+ "))
    if not match or len(text) > _MAX_NUMBER_LENGTH:
        return Fraction(0)
    decimal_count = len(match[1].partition(".")[2])
    significant_count = len(re.sub(r"\D", "", match[1]).lstrip("0"))
    is_rounded = decimal_count >= _MIN_ROUNDED_DECIMALS and significant_count >= _MIN_ROUNDED_SIGNIFICANT_DIGITS
    if not (is_rounded or is_approximate):
        return Fraction(0)
    is_printed_float = significant_count > _FLOAT_DIGITS and repr(float(match[1].replace(",", ""))) == match[1]
    if is_rounded and is_printed_float:
        decimal_count -= significant_count - _FLOAT_DIGITS
    return _get_scale(match) / 10**decimal_count / 2
