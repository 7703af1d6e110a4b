"""Tasks that need no download. Each function makes one row."""

import itertools
import operator
from random import Random
from typing import Any

from lightsearch.errors import require_whole
from lightsearch.games.reasoning.countdown import ask

_PEOPLE = (("Tom", "He"), ("Anna", "She"), ("Omar", "He"), ("Mei", "She"), ("Ivan", "He"), ("Sara", "She"))
_THINGS = ("apples", "marbles", "books", "pencils", "coins", "stickers")
_GAINS, _LOSSES = ("buys {} more", "finds {} more", "gets {} more"), ("gives away {}", "loses {}", "sells {}")
_SIGNS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.floordiv}


def arithmetic(random: Random, steps: int = 2, largest: int = 9) -> dict[str, Any]:
    """A word problem of `steps` additions and subtractions, each of 2 to `largest`."""
    require_whole("task_args.steps", steps, 1, 1000)
    require_whole("task_args.largest", largest, 2, 10**18)
    (name, pronoun), things, count = random.choice(_PEOPLE), random.choice(_THINGS), random.randint(2, 2 * largest)
    sentences = [f"{name} has {count} {things}."]
    for step in range(steps):
        change = random.randint(2, largest)
        loses = change < count and random.random() < 0.5
        count += -change if loses else change
        subject = f"Then {pronoun.lower()}" if step else pronoun
        sentences.append(f"{subject} {random.choice(_LOSSES if loses else _GAINS).format(change)}.")
    return {"question": " ".join([*sentences, f"How many {things} does {name} have now?"]), "answer": str(count)}


def sums(random: Random, terms: int = 8) -> dict[str, Any]:
    """The last digit of a sum of digits. `answer` is a worked solution, with that of each running total."""
    require_whole("task_args.terms", terms, 2, 1000)
    digits = [random.randint(1, 9) for _ in range(terms)]
    totals = [str(total % 10) for total in itertools.accumulate(digits)]
    return {"question": f"({'+'.join(map(str, digits))})%10", "answer": f"{','.join(totals)}\n#### {totals[-1]}"}


def _combine(random: Random, numbers: list[int]) -> tuple[int, str]:
    """A random expression over all the numbers, in which every step gives a positive whole number."""
    terms = [(number, str(number)) for number in numbers]
    while len(terms) > 1:
        random.shuffle(terms)
        (small, right), (large, left) = sorted([terms.pop(), terms.pop()])
        sign = random.choice("+*" + "-" * (large > small) + "/" * (large % small == 0))
        terms.append((_SIGNS[sign](large, small), f"({left} {sign} {right})"))
    return terms[0][0], terms[0][1][1:-1]


def countdown(random: Random, numbers: int = 3, largest: int = 9) -> dict[str, Any]:
    """So many `numbers` from 1 to `largest`, and a target that they reach. `answer` is one solution."""
    require_whole("task_args.numbers", numbers, 2, 10)
    require_whole("task_args.largest", largest, 1, 1000)
    drawn = [random.randint(1, largest) for _ in range(numbers)]
    target, solution = _combine(random, drawn)
    return {"question": ask(drawn, target), "numbers": drawn, "target": target, "answer": solution}


def game24(random: Random) -> dict[str, Any]:
    """Four cards from 1 to 13 that make 24."""
    while (row := countdown(random, 4, 13))["target"] != 24:
        pass
    return row


GENERATED: dict[str, Any] = {"arithmetic": arithmetic, "sums": sums, "countdown": countdown, "game24": game24}
