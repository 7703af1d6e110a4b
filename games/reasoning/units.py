"""Separate a value from its unit, and decide whether two units agree."""

import re
import string
import unicodedata
from typing import NamedTuple

from lightsearch.games.reasoning.notation import TEXT_START, parse_number

SCALES = {
    "dozen": 12,
    "hundred": 100,
    "thousand": 10**3,
    "lakh": 10**5,
    "million": 10**6,
    "crore": 10**7,
    "billion": 10**9,
    "bn": 10**9,
    "trillion": 10**12,
}
NUMBER_WORD = (
    r"zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve"
    r"|(?:twen|thir|fou?r|fif|six|seven|eigh|nine)(?:teen|ty)"
)
CURRENCIES = {"\\$": "dollar", "€": "euro", "£": "pound", "¥": "yen", "₹": "rupee", "₩": "won", "₽": "rouble"}

# Each entry is a canonical name, followed by its other spellings.
_MEASURE_SPELLINGS = """
    m meter metre, cm centimeter centimetre, mm millimeter millimetre, km kilometer kilometre, nm nanometer nanometre,
    inch inches in, ft foot feet, yd yard, mi mile, acre, ha hectare,
    g gram gm, kg kilogram kilo, mg milligram, pound lb gbp, oz ounce, ton tonne,
    L l liter litre, mL ml milliliter millilitre cc, gal gallon, qt quart, pint, cup, tsp teaspoon, tbsp tablespoon,
    s sec second, ms millisecond, min minute, h hr hour, day, week wk, month, yr year, decade, century centuries,
    degree deg, rad radian, C celsius, F fahrenheit, K kelvin, % percent pct percentage,
    dollar usd buck, cent penny pennies, euro eur, yen, yuan, rupee,
    N newton, J joule, W watt, V volt, A amp ampere, Omega ohm, Hz hertz, Pa pascal, mol mole, cal calorie, kcal, atm
"""
_MEASURES = {name: entry.split()[0] for entry in _MEASURE_SPELLINGS.split(",") for name in entry.split()}
_COMPOUND_MEASURES = {"mph": "mi / h", "kph": "km / h", "kmph": "km / h", "kmh": "km / h"}
_SI_SYMBOL = re.compile(
    r"(?:mu|[pnmcdkMGT])(?:m|g|s|L|N|J|Wh?|V|A|F|C|B|Hz|Pa|eV|mol|Omega)|[KMGT][bB]|eV|Wh|dB|rpm|psi"
    r"|[kKMG]?bps|[KMGT]iB|[cm]mHg|pp[mb]|pcs|fps|bpm"
)
# Units in `\text{}`, and variables elsewhere.
_UPRIGHT_SYMBOL = re.compile(r"(?:mu|[nm])?[THM]|u|AU|Wb|Bq|Gy|m?Sv|[kM]?pc|ly|hp|Ns|Js|sr|lm|lx|cd|Da")
COMPOUND_UNITS = [
    {"yr", "month", "week", "day", "h", "min", "s"},
    {"mi", "yd", "ft", "inch"},
    {"km", "m", "cm", "mm"},
    {"pound", "oz"},
    {"kg", "g"},
    {"L", "mL"},
    {"dollar", "euro", "cent"},
]
# Any other short symbol that is attached to a number, as in 2ab or 3m, is a product of variables.
_ATTACHED_SYMBOL = re.compile(
    r"(?:[cmk]m|kg|m[lL]|lbs?|ft|[mk]ph|oz|mins?|hrs?|sec|yds?|k?Hz|[KMGT][bB]|m/s)\b"
    r"|%|\^\\circ|\\Omega"
)
_POWERS = {"square": "^2", "sq": "^2", "squared": "^2", "cubic": "^3", "cu": "^3", "cubed": "^3"}
_FILLER_WORDS = {"a", "an", "the", "of", "in", "to", "on", "at", "by", "for", "each", "every", "total"}
# A word that makes the number before it a multiple, a fraction or a date. Such answers must be spelled alike.
MULTIPLIER_WORD = (
    r"(?:ten|third|(?:four|fif|six|seven|eigh|nin|ten|eleven|twelf|\w+teen|\w+tie|hundred|thousand)th)s|quarters? of"
    r"|[bm]il(?:lionen|lones|lón|ion[ei]|hão|hões|liarde[n]?|iard[oi]|joen|jard)|tausend|mille|mila|mio|mrd|mln|mld"
    r"|\u0442\u044b\u0441\w*|\w+\u0438\u043b\u043b\u0438\w+|\u043c\u043b(?:\u043d|\u0440\u0434)|[백천만억]\w*"
    r"|\w*(?:以上|以下|以内)|january|february|april|june|july|august|september|october|november|december"
)
# A word that changes or qualifies the number before it, and so is not a unit.
VALUE_MODIFIER = re.compile(
    r"(?:and|n?or|not|but|if|unless|maybe|than|least|most|below|plus|minus|negative|over|divided|multiplied|mod(?:ulo)?"
    r"|factorial|root|power|double[d]?|triple[d]?|twice|half|halves|repeating|recurring|choose|grand|mil|pi|tau|base"
    rf"|{NUMBER_WORD}|{MULTIPLIER_WORD}|third|(?:four|fif|six|seven|eigh|nin|ten|twelf)th|gross"
    r"|alpha|beta|gamma|delta|epsilon|eta|theta|kappa|lambda|rho|sigma|phi|omega"
    r"|march|may|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec"
    rf"|(?:{'|'.join(SCALES)})(?:th)?|\w*illi?[oa][nr]\w*)s?",
    re.IGNORECASE,
)
_UNIT_START = re.compile(
    rf"(?:(?<=[\d}})!])|(?<=\\pi)|(?<=[a-z])(?= ?(?:{TEXT_START}|\^\\circ)))"
    rf"(?=[ {TEXT_START}]*(?:[-/(]?[ {TEXT_START}]*[^\W\d_]|\\mu|\\Omega|\^\\circ|%))"
)
_UNIT_TOKEN = re.compile(r"[^\W\d_]+(?:'s)?|\^\{-?\d\}|\S")


class Unit(NamedTuple):
    """measures: canonical unit names, powers and slashes, in order. nouns: the other words, such as `egg`."""

    measures: tuple[str, ...] = ()
    nouns: frozenset[str] = frozenset()

    def is_compatible(self, other: Unit) -> bool:
        """Return whether both can describe one quantity. An omitted unit is compatible with every unit."""
        if not any(self) or not any(other):
            return True
        shorter, longer = sorted((self.measures, other.measures), key=len)
        if not (self.nouns <= other.nouns or other.nouns <= self.nouns):
            return False
        if not shorter:
            return not longer or bool(self.nouns & other.nouns)
        is_abbreviated = len(shorter) == 1 and shorter[0] in ("degree", *CURRENCIES.values())  # $5 for $5 per day
        return shorter == (longer[:1] if is_abbreviated else longer)


def find_measure(word: str) -> str | None:
    """Return the canonical name of the unit of measurement `word`, or None if it is not one."""
    if word in _MEASURES or _SI_SYMBOL.fullmatch(word):
        return _MEASURES.get(word, word)
    word = word.lower()
    singular = word.removesuffix("s") if len(word) > 2 else word
    return _COMPOUND_MEASURES.get(word) or (_MEASURES.get(word) or _MEASURES.get(singular) if len(word) > 1 else None)


def _is_noun(word: str) -> bool:
    """Return whether `word` is a word. Products of variables, such as `ab`, `abc` or `xyz`, are not."""
    if VALUE_MODIFIER.fullmatch(word) or not word.removesuffix("'s").isalpha():
        return False
    if not word.isascii():
        return all(
            unicodedata.numeric(letter, None) is None and "GREEK" not in unicodedata.name(letter, "") for letter in word
        )
    if len(word) > 2 and word.endswith("s") and word[:-1].isupper():  # DVDs
        return True
    word = word.lower()
    is_product = word in string.ascii_lowercase or set(word) <= set("abcdxyz")
    return len(word) > 2 and bool(re.search("[aeiou]", word)) and not is_product


def _parse_unit(text: str) -> Unit | None:
    """Return the unit that all of `text` spells, or None if any part of it could change the value."""
    if re.search(r"quarters? of", text):
        return None
    is_upright = TEXT_START in text
    text = re.sub(rf"([kM])[ {TEXT_START}]*\\Omega", r"\1Omega", text)
    text = re.sub(r"(?<=[a-zA-Z])(?: |\\cdot)+([a-zA-Z]+)\^\{-(\d)\}", r"/\1^{\2}", text).replace("^{1}", "")
    text = re.sub(rf"\\mu[ {TEXT_START}]*", " mu", text.replace("^\\circ", " degree ").replace("per cent", "%"))
    text = re.sub(r"\b([A-Za-z])-(?=[a-z]{4})", r"\1", text)  # T-shirts
    text = re.sub(rf"\\cdot|\\(?=Omega)|(?<!\{{)-|[().{TEXT_START}]", " ", text)
    tokens = _UNIT_TOKEN.findall(text)
    measures: list[str] = []
    nouns: set[str] = set()
    pending_power = []
    for index, token in enumerate(tokens):
        word = token.lower()
        if word in ("squared", "cubed") or token.startswith("^{"):
            if not measures and not nouns:
                return None
            measures.append(_POWERS.get(word) or "^" + token[2:-1])
        elif word in _POWERS and index + 1 < len(tokens):
            pending_power = [_POWERS[word]]
        elif word in ("/", "per"):
            measures.append("/")
        elif token in _FILLER_WORDS and (len(token) > 2 or "".join(tokens[index + 1 : index + 2]).isalpha()):
            continue
        elif measure := find_measure(token):
            measures += measure.split() + pending_power
            pending_power = []
        elif is_upright and _UPRIGHT_SYMBOL.fullmatch(token):
            measures.append(token)
        elif _is_noun(token):
            nouns.add(re.sub(r"(?:ie|e)?s$|[ey]$", "", word))
        else:
            return None
    if "unit" in nouns:  # "square units" names no particular unit
        return Unit()
    return Unit(tuple(measures), frozenset(nouns))


def _can_be_unit(value: str, suffix: str) -> bool:
    """Return whether the notation allows `suffix` to be the unit of `value`, as opposed to further factors."""
    if re.search(r"\\(?:sin|cos|tan|cot|sec|csc|circ)", value) and "\\circ" in suffix:
        return False
    if re.fullmatch(f"{TEXT_START}?[KMT]", suffix):  # a scale such as thousands, where a unit would follow a space
        return False
    if value.count("{") != value.count("}"):
        return False
    if suffix.lstrip().startswith((TEXT_START, "^\\circ", "%")):
        return True
    if re.search("[a-zA-Z]", re.sub(r"\\[a-zA-Z]+|(?<=\d)[eE](?=[-+]?\d)", "", value)):
        return False
    first_word = re.split(r"[^a-zA-Z]", suffix.lstrip(f" -/(\\{TEXT_START}"))[0]
    if not suffix.isascii() or _ATTACHED_SYMBOL.match(suffix.lstrip(" /")):
        return True
    if len(first_word) > 3:
        return (
            not suffix[0].isalpha()
            or first_word.endswith("s")
            or bool(first_word in SCALES or find_measure(first_word))
        )
    is_spaced = bool(re.match(r" \(?[a-zA-Z\\]", suffix))
    return is_spaced and (len(first_word) > 2 or ("frac" not in value and parse_number(value) is not None))


def _apply_scales(value: str, suffix: str) -> tuple[str, str]:
    """Move the words such as `million` from the start of `suffix` into the number `value`."""
    pattern = re.compile(rf"[ {TEXT_START}]*({'|'.join(SCALES)})s?\b", re.IGNORECASE)
    while (scale := pattern.match(suffix)) and (number := parse_number(value)) is not None:
        value = str(number * SCALES[scale[1].lower()])
        suffix = suffix[scale.end() :]
    return value, suffix


def split_unit(text: str) -> tuple[str, Unit]:
    """Split the normalised answer `text` into a value and a unit. Without a valid unit, the value is all of `text`."""
    currency: tuple[str, ...] = ()
    for symbol, name in CURRENCIES.items():
        if text.count(symbol) == 1 and (text.lstrip("- ").startswith(symbol) or text.endswith(symbol)):
            text = text.replace(symbol, "").strip(f" {TEXT_START}")
            currency = (name,)
    for boundary in _UNIT_START.finditer(text):
        value, suffix = text[: boundary.start()], text[boundary.start() :]
        if not _can_be_unit(value, suffix):
            continue
        value, suffix = _apply_scales(value, suffix)
        unit = _parse_unit(suffix)
        if (
            unit is not None and currency and unit.measures[:1] in (("m",), ("K",), ("M",), ("T",))
        ):  # $5 m is five million
            break
        if unit is not None:
            prefix = () if unit.measures[:1] == currency else currency
            return value, Unit(prefix + unit.measures, unit.nouns)
    return text, Unit(currency)


def split_compound_quantity(text: str) -> list[str]:
    """Return the terms of a quantity such as `2 hours and 30 minutes`, or an empty list if `text` is not one."""
    terms = re.split(rf"(?<=[a-z.])[ ,{TEXT_START}]*(?:\band\b)?[ {TEXT_START}]*(?<![\d.]\.)(?=\d)", text)
    if not 1 < len(terms) <= 4:
        return []
    measures = {" ".join(split_unit(term)[1].measures) for term in terms}
    return terms if len(measures) == len(terms) and any(measures <= group for group in COMPOUND_UNITS) else []
