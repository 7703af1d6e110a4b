"""Compare LaTeX expressions in a subprocess: a JSON line [expected, actual, tolerance, seconds] in, a verdict out.

It is run as a script, and imports nothing from the package.
"""

import faulthandler
import json
import logging
import re
import signal
import sys
from functools import lru_cache, reduce
from typing import Any

import sympy
from latex2sympy2_extended.latex2sympy2 import ConversionConfig, _Latex2Sympy
from sympy.core.relational import Relational

_MAX_MEMORY_BYTES = 4 * 2**30
# The library reads these variables as constants, and drops the subscript and the exponent of I.
_CONSTANT_LETTER = re.compile(r"\\[gG]amma(?![a-zA-Z(])|(?P<command>\\[a-zA-Z]+)|I")
_SUBSTITUTE_LETTERS = {"I": r"\Upsilon ", r"\gamma": r"\upsilon ", r"\Gamma": r"\varpi "}


class _ExactConverter(_Latex2Sympy):
    """The library's converter, without the rules that change or drop a part of the input."""

    def parse_number(self, text: str) -> Any:
        return sympy.Rational(text.replace(",", ""))

    def convert_atom(self, atom: Any) -> Any:
        if atom.number_subexpr() and atom.number_subexpr().subexpr():
            raise ValueError("the library would drop the base of this number")
        return super().convert_atom(atom)

    def convert_relation(self, relation: Any) -> Any:
        if not relation.expr() and (relation.APPROX() or relation.IN()):
            raise ValueError("the library would drop one side of this relation")
        return super().convert_relation(relation)

    def convert_postfix(self, postfix: Any) -> Any:
        operand = super().convert_postfix(postfix)
        if any(operator.transpose() for operator in postfix.postfix_op()) and not operand.is_Matrix:
            raise ValueError("the library would drop this prime or exponent T")
        return operand

    def convert_postfix_list(self, factors: list[Any], index: int = 0) -> Any:
        """Multiply adjacent factors. The library would add those of 2(3), as if it were a mixed number."""
        first = self.convert_postfix(factors[index])
        if index + 1 == len(factors) and isinstance(first, sympy.Basic | sympy.MatrixBase):
            return first
        if isinstance(first, sympy.Integer):
            return first * self.convert_postfix_list(factors, index + 1)
        return super().convert_postfix_list(factors, index)


@lru_cache(256)
def parse_latex(text: str) -> Any:
    config = ConversionConfig(lowercase_symbols=False)
    text = _CONSTANT_LETTER.sub(lambda match: match["command"] or _SUBSTITUTE_LETTERS[match[0]], text)
    parsed = _ExactConverter(is_real=True, convert_degrees=True, config=config).parse(text)
    if any(derivative.doit() == 0 for derivative in parsed.atoms(sympy.Derivative)):
        raise ValueError("SymPy would evaluate dy/dx as 0")
    return parsed.xreplace({symbol: sympy.I for symbol in parsed.free_symbols if symbol.name == "i"})


def is_zero(difference: Any) -> bool:
    if difference.is_Rational:
        return difference == 0
    # One numeric evaluation rejects most wrong answers, which `simplify` is slow to give up on.
    symbols = sorted(difference.free_symbols, key=str)
    point = {symbol: sympy.Rational(7 + 4 * index, 13) for index, symbol in enumerate(symbols)}
    try:
        sample = difference.evalf(15, subs=point, strict=True)
        if sample.is_Float and abs(sample) > 1e-9:
            return False
    except sympy.PrecisionExhausted:
        pass
    return sympy.expand(difference) == 0 or sympy.simplify(difference) == 0 or difference.equals(0) is True


def are_expressions_equal(expected: Any, actual: Any, tolerance: Any = 0) -> bool:
    expected, actual = expected.doit(), actual.doit()
    if expected.has(sympy.nan, sympy.zoo):
        return False
    if expected == actual:
        return True
    difference = expected - actual
    if isinstance(difference, sympy.MatrixBase):
        return all(map(is_zero, difference))
    if tolerance and difference.is_number:
        return bool(abs(difference.evalf(50)) <= tolerance)
    return is_zero(difference)


def are_relations_equal(expected: Relational, actual: Relational) -> bool:
    """Return whether one relation is the other times a constant, once all terms are on one side."""
    expected, actual = (each.reversed if each.rel_op in (">", ">=") else each for each in (expected, actual))
    if expected.rel_op != actual.rel_op:
        return False
    first, second = ((each.lhs - each.rhs).doit() for each in (expected, actual))
    is_symmetric = expected.rel_op in ("==", "!=")
    if is_symmetric:
        first, second = (sympy.together(each).as_numer_denom()[0] for each in (first, second))
    ratio = sympy.simplify(first / second)
    is_constant = first.free_symbols and ratio.is_number and ratio.is_finite
    return bool(is_constant and (ratio.is_nonzero if is_symmetric else ratio.is_positive))


def get_relations(parsed: Any) -> list[Relational]:
    """Return the relations of a chain such as 1 < x < 2, or an empty list if `parsed` is no relation."""
    if isinstance(parsed, sympy.And):
        return list(parsed.args)
    return [parsed] if isinstance(parsed, Relational) else []


def convert_to_set(parsed: Any) -> Any:
    """Return a set with simplified bounds, or the solution set of inequalities in one variable."""
    if relations := get_relations(parsed):
        if len(parsed.free_symbols) != 1 or any(relation.rel_op == "==" for relation in relations):
            raise ValueError("only inequalities in one variable describe a set")
        (variable,) = parsed.free_symbols
        solutions = [sympy.solveset(relation.doit(), variable, sympy.Reals) for relation in relations]
        parsed = reduce(sympy.Intersection, solutions)
    if isinstance(parsed, sympy.Interval):
        start, end = (sympy.simplify(bound.doit()) for bound in (parsed.start, parsed.end))
        return sympy.Interval(start, end, parsed.left_open, parsed.right_open)
    if isinstance(parsed, sympy.FiniteSet):
        return sympy.FiniteSet(*(sympy.simplify(element.doit()) for element in parsed.args))
    if isinstance(parsed, sympy.Union | sympy.Intersection | sympy.Complement):
        return parsed.func(*map(convert_to_set, parsed.args))
    return parsed


def parse_alternatives(text: str) -> Any:
    """Parse `text`. Inequalities that are joined by "or" become the union of their solution sets."""
    alternatives = [parse_latex(part) for part in text.split(" or ")]
    if len(alternatives) == 1:
        return alternatives[0]
    if len({symbol for part in alternatives for symbol in part.free_symbols}) != 1:
        raise ValueError("only inequalities in one variable describe a set")
    return sympy.Union(*map(convert_to_set, alternatives))


def are_equal(expected_text: str, actual_text: str, tolerance: str) -> bool:
    expected, actual = parse_alternatives(expected_text), parse_alternatives(actual_text)
    first, second = get_relations(expected), get_relations(actual)
    if first and second:
        matches = [[are_relations_equal(one, other) for other in second] for one in first]
        if all(map(any, matches)) and all(map(any, zip(*matches, strict=True))):
            return True
        if expected.free_symbols != actual.free_symbols:
            return False
    if first or second or isinstance(expected, sympy.Set) or isinstance(actual, sympy.Set):
        expected, actual = convert_to_set(expected), convert_to_set(actual)
        return expected == actual or expected.symmetric_difference(actual).is_empty is True
    return are_expressions_equal(expected, actual, sympy.Rational(tolerance))


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    logging.disable()
    if sys.platform == "linux":
        import resource

        limits = [limit for limit in resource.getrlimit(resource.RLIMIT_DATA) if limit != resource.RLIM_INFINITY]
        resource.setrlimit(resource.RLIMIT_DATA, (min([_MAX_MEMORY_BYTES, *limits]),) * 2)

    are_equal("\\sqrt{4}\\sin(x)\\cos(x)", "\\sin(x+x)", "0")  # lazy imports must not count against a deadline
    print("ready", flush=True)
    for line in sys.stdin:
        expected, actual, tolerance, seconds = json.loads(line)
        # A watchdog in C ends the process even within one huge multiplication, and even if the parent is gone.
        faulthandler.dump_traceback_later(seconds, exit=True)
        try:
            verdict = are_equal(expected, actual, tolerance)
        except Exception:  # the parser raises plain exceptions, and sympy many kinds for operands that do not match
            verdict = False
        print(json.dumps(verdict), flush=True)
        faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    main()
