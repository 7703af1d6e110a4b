"""`verify_math` on each kind of answer. In the tables, a line is `answer | reference`."""

import gzip
import json
import re
import time
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from shared_data import shared

from lightsearch.games import Problem, make_verifier, verify_math


def parse_table(table):
    return [tuple(line.strip().rsplit(" | ", 1)) for line in table.strip().splitlines()]


# ruff: noqa: RUF001
EQUAL_ANSWERS = parse_table(r"""
    1200 | 1 200
    1\,200\,000 | 1,200,000
    10,\!080 | 10080
    1{,}250 | 1250
    18 | 18 eggs
    18 \text{ eggs} | 18
    18 \text{ large eggs} | 18 eggs
    -5 | –5
    −5 | -5
    0.5 | ½
    1.5 | 1½
    7 | 3 + 4 = 7 apples. The answer is 7.
    7 | 3 + 4 = 7
    7 | She had 3 and got 4. Now she has 7 apples.
    7 | The answer is $7$.
    7 | 3 + 4 = 7 apples. So 7 apples are left.
    90° | 90
    90 | 90^\circ
    90^{\circ} | 90 degrees
    √2 | \sqrt{2}
    2√3 | \sqrt{12}
    √(x+1) | \sqrt{1+x}
    2π | 2\pi
    x² | x^2
    4500 | 4.5e3
    4.5 \times 10^3 | 4500
    4.5×10³ | 4.5E+03
    1.6\times10^{-19} | 1.6e-19
    16\cdot 10^{-20} | 1.6\times10^{-19}
    1.6 \times 10^{-19} \text{ C} | 1.6\times10^{-19}
    3.333333\times10^{-9} | \frac{1}{300000000}
    £1,250 | 1250
    €40 | 40 euros
    \$18 | 18 dollars
    18 | $18
    -\$5.50 | -5.5
    5 \text{ million} | 5000000
    \$2.5 \text{ billion} | 2,500,000,000
    5000000 | 5 million
    4:30 \text{ p.m.} | 4:30 pm
    16:30 | 4:30 PM
    4:30 | \text{4:30 p.m.}
    4 \text{ pm} | 4:00 pm
    4:6 | 2:3
    2:3 | \frac23
    3:10 | \frac{3}{10}
    2:4:6 | 1:2:3
    5\text{ cm} | 5
    5 cm | 5 centimeters
    5\,\mathrm{m/s} | 5
    9.8 \text{ m/s}^2 | 9.8
    15\mbox{ cm}^2 | 15
    15 \text{ square feet} | 15 \text{ ft}^2
    36\pi \text{ square units} | 36\pi
    \frac{1}{2} \text{ cup} | 0.5
    25^\circ\text{C} | 25
    864 \mbox{ inches}^2 | 864
    50\% | 0.5
    50 \text{ percent} | 50\%
    33\frac{1}{3}\% | \frac13
    0.3 | 0.30000000000000004
    0.142857 | \frac17
    1.414214 | \sqrt2
    0.\overline{3} | \frac13
    .35625 | 0.35625
    025 | 25
    5^{\text{th}} | 5
    \dfrac{14}{3} | \frac{14}{3}
    \frac 59 | 5/9
    \frac{270}7\text{ degrees} | \frac{270}{7}
    137 \frac{1}{2} | 137.5
    3 1/2 | 3.5
    \frac{\sqrt3}{3} | \frac{1}{\sqrt{3}}
    \sqrt{2}+1 | \frac{1}{\sqrt2-1}
    \sqrt{3+2\sqrt2} | 1+\sqrt2
    2\sqrt[3]{2} | \sqrt[3]{16}
    2(3) | 6
    2\binom{4}{2} | 12
    5! | 120
    2^{10} | 1024
    2**10 | 1024
    \log_2 8 | 3
    \ln 4 | 2\ln 2
    e^2 | e \cdot e
    2e-1 | -1+2e
    \sin 30^\circ | \frac12
    \cot x | \frac{\cos x}{\sin x}
    \frac{\pi}{2} | 0.5\pi
    6 - 5i | -5i+6
    \frac{1}{i} | -i
    (x+1)^2 | x^2+2x+1
    (a+5)(b+2) | ab+2a+5b+10
    2ab | 2ba
    2k+2 | 2(k+1)
    \frac{x}{2} | 0.5x
    3m | m \cdot 3
    \pi r^2 h | h\pi r^2
    \frac{20000}{\pi} | \frac{20,000}{\pi}
    p - q | -q+p
    |x-1| | |1-x|
    \infty | \infty
    -∞ | -\infty
    5 | x=5
    x = 2 + 3 = 5 | 5
    f(2) = 5 | 5
    \angle ABC = 30^\circ | 30
    \theta = \frac{\pi}{3} | \pi/3
    x \approx 3.14 | 3.14
    \sqrt{2} \approx 1.41 | \sqrt2
    2x+3 | y = 2x + 3
    2x - y + 3 = 0 | y = 2x + 3
    -5x+7y-11z-4=0 | 5x - 7y + 11z + 4 = 0
    -2, 1 | 1,-2
    3 \text{ and } 2 | 2, 3
    x = 2 \text{ or } x = 3 | 3, 2
    x_1 = 3, x_2 = 2 | 2, 3
    y = 2, x = 1 | x = 1, y = 2
    y = 2, x = 1 | (1, 2)
    (x, y) = (1, 2) | (1,2)
    1+\sqrt{19}, 1-\sqrt{19} | 1 \pm \sqrt{19}
    \{-2, 1-\sqrt5, 1+\sqrt5\} | \{1\pm\sqrt{5},-2\}
    1, 2 | \{2, 1\}
    100,200,300 | 100, 200, 300
    (3, \pi/2) | \left( 3, \frac{\pi}{2} \right)
    (1.5, -13) | \left( \frac{3}{2}, -13 \right)
    \langle 1, 2, 3 \rangle | (1,2,3)
    (3,4), (1,2) | (1,2),(3,4)
    (-\infty, 0.5] | \left(-\infty, \frac12\right]
    [-2, 7] | x \in [-2,7]
    -2 \le x \le 7 | x \in [-2,7]
    (1, 2) | 1 < x < 2
    x > 3 | (3, \infty)
    3 \leq x | x \ge 3
    (9,36) \cup (0,9) | (0,9) \cup (9,36)
    (-\infty, 2) \cup (3, +\infty) | (-\infty,2)\cup(3,\infty)
    \varnothing | \emptyset
    \begin{bmatrix} -1/3 \\ 2/3 \end{bmatrix} | \begin{pmatrix} -\frac13 \\ \frac23 \end{pmatrix}
    \frac12\begin{pmatrix} 2 & 0 \\ 0 & 4 \end{pmatrix} | \begin{pmatrix} 1 & 0 \\ 0 & 2 \end{pmatrix}
    52_{8} | 52_8
    52 | 52_8
    \text{(C)} | C
    \textbf{(C)}\ 12 | \text{(C)}
    \text{even} | \text{Even}
    \text{Apollo 11} | Apollo 11
    \text{no solution} | No solution
    2024-01-15 | 2024-01-15
    \boxed{5} | 5
    12\text{ in.}^2 | 12
    3 \text{ rolls of film} | 3
    3 \text{ T-shirts} | 3
    1200.5 | 1 200,5
    40 | USD 40
    1.200,50 | 1200.5
    1.200.000 | 1200000
    0.1666\ldots | \frac16
    2 \text{ hours and } 30 \text{ minutes} | 2 h 30 min
    5\ \mathrm{kg\,m\,s^{-1}} | 5
    9.8\ \mathrm{m\,s^{-2}} | 9.8 \text{ m/s}^2
    60 \text{ miles per hour} | 60 mph
    0.5\ \text{M} | 0.5
    5\ \text{mT} | 5
    5\ \text{mmHg} | 5
    5\ \text{k}\Omega | 5
    5\text{¢} | 5 cents
    [ABC] = 30 | 30
    E[X] = 3 | 3
    \lim_{x\to0} f(x) = 1 | 1
    \text{Answer: } 24 | 24
    \color{red}{\large 24} | 24
    \textbf{(C)}\ 12 | 12
    C | \textbf{(C)}\ 12
    x<1 \text{ or } x>3 | (-\infty,1)\cup(3,\infty)
    \{x \mid x>3\} | (3,\infty)
    n \equiv 3 \pmod{7} | n\equiv3\pmod7
    I^2 R | RI^2
    18 | ['18']
""")

UNEQUAL_ANSWERS = parse_table(r"""
    9\times10^{-19} | 1.6\times10^{-19}
    0 | 1.6\times10^{-19}
    \sqrt{2}\times10^{-20} | \sqrt{3}\times10^{-20}
    (9\times10^{-19}, 1) | (1.6\times10^{-19}, 1)
    2.0\times10^{-9}x | 1.0\times10^{-9}x
    0.1234567 | 0.1234568
    0.5000001 | 0.5
    1000000.1 | 1000000
    10^{100}+1 | 10^{100}
    0.33 | \frac13
    3.14 | \pi
    2ab | 2
    2 ab | 2
    2 abc | 2
    2xyz | 2
    2 | 2ab
    3t | 3
    3m | 3
    4s | 4
    2mg | 2
    5k | 5
    2\pi h | 2\pi
    \frac{1}{2} m | \frac12
    2\text{i} | 2
    2\mathrm{e} | 2
    5 \text{ million} | 5
    5 \text{ million people} | 5
    5 | 5 thousand
    5 \text{ dozen} | 5
    5\text{万} | 5
    5 \text{ squared} | 5
    5 \text{ or more} | 5
    5 \text{ or 6} | 5
    5 \text{ and a half} | 5
    5 \text{ tenths} | 5
    \text{not } 5 | 5
    \text{less than } 5 | 5
    3 \text{ hours } 20 \text{ minutes} | 3
    5 \text{ m} | 5 \text{ cm}
    5 \text{ cm}^2 | 5 \text{ cm}
    5 \text{ m/s} | 5 m
    5 \text{ cents} | $5
    €40 | £40
    18 \text{ hens} | 18 eggs
    2:15 | 4:30 pm
    2:15 | 4:30
    4:30 \text{ am} | 4:30 pm
    \frac{2}{15} | 4:30
    4 | 4:30 pm
    12:12 | 1
    1:6 | 1:2:3
    201 | 1 200
    200 | 1 200
    12 | 3 4
    7 | 3 4
    2023-01-14 | 2024-01-15
    4-6 | 3-5
    11 | Apollo 11
    11 | Route 11
    5 | 2(3)
    3 | 3 + 4 = 7 apples. The answer is 7.
    2 | The roots are 2 and 3.
    3 | The roots are 2 and 3.
    2, 3 | 3
    3 | 2, 3
    1, 1, 2 | 1, 2, 2
    1+\sqrt2 | 1 \pm \sqrt2
    5 \pm 1 | 5
    (2, 1) | (1, 2)
    2, 1 | (1, 2)
    x = 2, y = 1 | x = 1, y = 2
    x = 2, y = 1 | (1, 2)
    [1, 2] | (1, 2)
    (1, 2] | [1, 2)
    (0,9) | (0,9) \cup (9,36)
    x \ge 3 | x > 3
    y > 3 | x > 3
    x > 3 | 3
    x \ne 3 | 3
    x > 1 \text{ or } x < 3 | x > 1 \text{ and } x < 3
    y = 5 | x = 5
    2x + z = 1 | 1
    x^2 = 4 | 4
    7 | x + y = 7
    3 + 5 = 7 | 7
    5 \approx 700 | 5
    \pi R^2 - \pi r^2 | 0
    \sqrt{x^2} | x
    52_9 | 52_8
    52_8 + 1 | 53
    50\% | 0.5\%
    2^2 | 22
    2² | 22
    2**3 | 23
    1½ | 5.5
    f'(x) | f(x)
    \begin{pmatrix} 1 & 2 \end{pmatrix} | \begin{pmatrix} 1 \\ 2 \end{pmatrix}
    \begin{pmatrix} 1e-9 \\ 2 \end{pmatrix} | \begin{pmatrix} 2e-9 \\ 2 \end{pmatrix}
    5 \unknown | 5
    5) + 1 | 5
    5 & 6 | 5
    \text{(B) or (C)} | B
    B, C | B
    5\text{K} | 5
    \$5 \text{ m} | 5
    5' | 5
    5 | 5 March
    2008 | 2024-01-15
    e^{-100} | 0
    3.0000000000000001 | 3
    5 \text{ ft } 3 \text{ in} | 3 \text{ ft } 5 \text{ in}
    3 \text{ cats } 5 \text{ dogs} | 5 \text{ cats } 3 \text{ dogs}
    3 \text{ quarters of an hour} | 3 hours
    5 \text{ sixteenths} | 5
    5 \text{ Tausend} | 5
    5 \text{ млн} | 5
    5\text{만} | 5
    5\text{以上} | 5
    \$5\text{ M} | 5
    2 omega | 2
    2aeiq | 2
    \text{3 Jan} | 3
    2020-03-04 | 2013
    10-20 | -10
    0.333\ldots | 0.333
    x=5, y=5 | 5
    I_1 | I_2
    I^2 R | IR
    2I | 2i
    2\gamma | 2\Gamma
    \frac{dy}{dx} | 0
    \textbf{(D)}\ 12 | \textbf{(C)}\ 12
    x<1 \text{ or } x\ge3 | (-\infty,1)\cup(3,\infty)
    x<1 \text{ or } y>3 | (-\infty,1)\cup(3,\infty)
""")

CORRECT_RESPONSES = parse_table(r"""
    The answer is €40 | 40
    The answer is £1,250. | 1250
    The answer is –5. | -5
    The answer is ½. | 0.5
    The answer is 1 200. | 1200
    The total is 1 200 euros. | 1200
    The charge is 1.6e-19 coulombs. | 1.6\times10^{-19}
    The charge is 1.6 × 10^-19 C. | 1.6\times10^{-19}
    The angle is 90°. | 90
    The side is 2√3 cm. | \sqrt{12}
    She arrives at 4:30 p.m. | 4:30 pm
    The roots are 2 and 3. | 3, 2
    So x = 2 or x = 3. | 2, 3
    The point is (3, 4). | (3,4)
    The answer is negative 5. | -5
    The population is 5 million people. | 5000000
    She earns $15/hour. | 15
    It is a 10-foot pole. | 10
    The answer is 18 (9 * 2). | 18
    So \boxed{2} and \boxed{3}. | 2, 3
    The roots are $\boxed{2}$, $\boxed{3}$ and $\boxed{-1}$. | -1, 2, 3
    So $x = \boxed{1}$ and $y = \boxed{2}$. | (1, 2)
    We get \boxed{3}, that is, \boxed{3}. | 3
    So \boxed{\frac12} or \boxed{0.5}. | 0.5
    I got \boxed{2}. That was wrong. It is \boxed{3}. | 3
    So it is $\boxed{5}$ million. | 5000000
    So it is $\boxed 5$. | 5
    3</think><answer>5</answer> | 5
    \boxed{3}</think>5 | 5
    \boxed{3} <answer>5</answer> | 5
    <answer>\boxed{5}</answer> | 5
    <answer>2 + 3 = 5</answer> Thanks 2 you. | 5
    <answer>5 | 5
    [THINK]3[/THINK]5 | 5
    <|channel|>analysis<|message|>3<|end|><|start|>assistant<|channel|>final<|message|>5 | 5
    It is <|begin_of_box|>5<|end_of_box|>. | 5
    The answer is 5<|im_end|> | 5
    The answer is 0.5 (or 50%). | 0.5
    She makes 9 * 2 = $<<9*2=18>>18 a day. | 18
    So $\boxed{5}\times 10^3$. | 5000
    So $3 + \boxed{4} = 7$. | 4
    He works $\boxed{8}$ hours a day. | 8 hours
    \boxed{5} | So $\frac{\boxed{5}}{7}$.
    \boxed{5}. Wait, let me check: 2+3=5. Yes, the answer is 5. | 5
    \boxed{5} is wrong. The answer is 6. | 6
    Therefore, after 3 weeks, Tom has saved $45. | 45
    The answer is __25__ ✅ | 25
    {"reasoning": "3 + 4 is 7", "answer": "1,250", "unit": "kg"} | 1250
    {"final_answer": 25} | 25
    所以答案是42。 | 42
""")

INCORRECT_RESPONSES = parse_table(r"""
    \boxed{2} and \boxed{3} | 3
    \boxed{2} and \boxed{3} | 2
    \boxed{1}\boxed{2}\boxed{3} | 3
    \boxed{2} and then \boxed{3} | 3
    It is either $\boxed{2}$, or possibly $\boxed{3}$. | 3
    So $y = \boxed{1}$ and $x = \boxed{2}$. | (1, 2)
    So it is $\boxed{5}$ million. | 5
    So it is $\boxed{5}$ or 6. | 5
    The answer is 2ab. | 2
    The value is 5x + 3. | 3
    The value is x + 3. | 3
    The value is 2√3. | 2
    The value is 2 π. | 2
    The answer is 5 million dollars. | 5
    The answer is 5 trillion. | 5
    The answer is 5 squared. | 5
    The answer is 5 and a half. | 5
    The answer is 3 1/2 cups. | 3
    The answer is 5 or more. | 5
    The answer is less than 5. | 5
    The answer is negative 5. | 5
    The answer is –5 degrees. | 5
    The answer is the square root of 2. | 2
    The answer is 2 and 3. | 2
    The roots are 2, 3 and 4. | 2
    So x = 2 and y = 3. | 3
    The answer is 5 apples and 3 oranges. | 5
    The answer is 5 apples + 3 apples. | 5
    The answer is 3 hours 20 minutes. | 3
    The answer is 4:30 pm. | 4
    The answer is 4:30 am. | 4:30 pm
    The answer is 5 meters. | 5 cm
    The answer is 1 200 euros. | 1
    The answer is 5 to 7. | 5
    The answer is 5. Actually, it is 6. | 5
    3</think><answer>5</answer> | 35
    3</think><answer>5</answer> | 3
    <think>The answer is 5.</think> | 5
    <answer>2</answer><answer>3</answer> | 3
    3<|end|>5 | 35
    $-\boxed{5}$ | 5
    The answer is 5 (or 6). | 5
    The answer is 5 remainder 2. | 5
    The answer is 5 plus x. | 5
    The answer is 2 ab. | 2
    So $\boxed{5}\times 10^3$. | 5
    So $\boxed{5}\pi$. | 5
    So $\boxed{5}^2$. | 5
    So $\frac{\boxed{5}}{7}$. | 5
    So $\sqrt{\boxed{5}}$. | 5
    So $3 + \boxed{4}$. | 4
    So $\boxed{5}$ km. | 5 m
    At $\boxed{4:30}$ am. | 4:30 pm
    It takes \boxed{2} hours and 30 minutes. | 2
    The answer is not \boxed{5}. | 5
    \boxed{5}. Actually, the final answer is 6. | 5
    The answer is 5. Wait, that is wrong. It should be 6. | 5
    If the answer is 5, we get a contradiction. So x = 6. | 5
    It cannot be 5. | 5
    5 is not the answer. | 5
    The answer is at most 5. | 5
    The answer is 5 less than x. | 5
    The answer is 5 plus the tax. | 5
    The answer is 5 Millionen. | 5
    The answer is 3 January. | 3
    The answer is 5 if n is even and 6 otherwise. | 5
    {"answer": [25, 26]} | 25
""")


@pytest.mark.parametrize(("answer", "reference"), EQUAL_ANSWERS)
def test_verify_math_accepts_equal_answer(answer, reference):
    assert verify_math(rf"So $\boxed{{{answer}}}$.", reference)


@pytest.mark.parametrize(("answer", "reference"), UNEQUAL_ANSWERS)
def test_verify_math_rejects_unequal_answer(answer, reference):
    assert not verify_math(rf"So $\boxed{{{answer}}}$.", reference)


@pytest.mark.parametrize(("response", "reference"), [*CORRECT_RESPONSES, ("<answer>\n2\n3\n</answer>", "2, 3")])
def test_verify_math_extracts_whole_answer(response, reference):
    assert verify_math(response, reference)


@pytest.mark.parametrize(
    ("response", "reference"),
    [*INCORRECT_RESPONSES, ("<answer>\n2\n3\n</answer>", "2"), ("\\[\\boxed{2}\\]\nor\n\\[\\boxed{3}\\]", "3")],
)
def test_verify_math_rejects_part_of_answer(response, reference):
    assert not verify_math(response, reference)


def test_scale_word_is_a_unit_if_question_requests_it():
    problem = Problem("How many dozens of eggs does she eat?", "7")
    assert make_verifier("math").judge("She eats 7 dozen eggs.", problem).correct


@pytest.mark.parametrize(
    ("question", "expected"),
    [("Find $m + n$.", True), ("What is m+n?", True), ("Given $m+n=204$, find $m$.", False), ("Find $2m+n$.", False)],
)
def test_left_side_is_a_label_if_question_requests_it(question, expected):
    assert make_verifier("math").judge(r"\boxed{m+n=204}", Problem(question, "204")).correct == expected


# Each template is injective in its positive integer `N`.
TEMPLATES = r"""
    N
    -N
    N.5
    0.0000000N1
    N\times10^{-19}
    Ne-30
    N000000000000000000001
    \frac{N}{7}
    \frac{3}{N}
    N\frac{1}{3}
    N\sqrt{2}
    \sqrt{N}\times10^{-25}
    10^{40}+N
    \frac{N\pi}{3}
    3+Ni
    x^2+Nx+1
    0.00000000N1x
    y=Nx+1
    x \le N
    (1, N)
    (N, 1, 2)
    [0, N)
    (-\infty, 0) \cup (N, \infty)
    \{0, N\}
    -1, N, 0
    x=1, y=N
    1 \pm \sqrt{N}
    \begin{pmatrix} 1 \\ N \end{pmatrix}
    N \text{ million}
    N \text{ cm}^2
    2 \text{ hours } N \text{ minutes}
    \$N
    N\%
    N^\circ
    1:2:N
    N_{16}
""".strip().splitlines()
RESPONSE_FORMATS = [r"So $\boxed{ANSWER}$.", "The answer is $ANSWER$.", "7</think><answer>ANSWER</answer>"]


@pytest.mark.parametrize("template", [template.strip() for template in TEMPLATES])
@settings(derandomize=True, max_examples=8, deadline=None)
@given(st.integers(1, 10**6), st.sampled_from([1, 2, 9, 100, 1000]), st.sampled_from(RESPONSE_FORMATS))
def test_answer_with_changed_value_never_passes(template, value, change, response_format):
    reference, changed = (template.replace("N", str(number)) for number in (value, value + change))
    assert verify_math(response_format.replace("ANSWER", reference), reference)
    assert not verify_math(response_format.replace("ANSWER", changed), reference)
    assert not verify_math(response_format.replace("ANSWER", reference), changed)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.integers(1, 10**6),
    st.sampled_from(
        ["-N", "N million", "Nab", "Nx", "N and 0", "0, N", "N^2 + 1", "N + 1", "N 000", "N:30", "N½", "N√2"]
    ),
    st.sampled_from([r"\boxed{ANSWER}", "The answer is ANSWER.", "So the total is ANSWER.", "<answer>ANSWER</answer>"]),
)
def test_answer_with_added_part_never_passes(value, template, response_format):
    assert not verify_math(response_format.replace("ANSWER", template.replace("N", str(value))), value)


def test_gsm8k_solutions_match_only_their_own_answer():
    with gzip.open(shared("reasoning/gsm8k_test_first660.jsonl.gz")) as file:
        solutions = [json.loads(line)["answer"] for line in file]
    for solution in solutions:
        working, _, answer = re.sub("<<.*?>>", "", solution).partition("####")
        changed = str(Fraction(answer.replace(",", "")) + 1)
        assert verify_math(solution, solution)
        assert not verify_math(solution, changed)
        assert not verify_math(working, changed)


@pytest.mark.parametrize(
    "piece",
    ["1 ", "1, ", "{", "\\frac", "\\boxed{1}", "\\boxed{", "<answer>", "1 cm ", "a ", "x=", "$1 ", "\\text{", "(1,"],
)
def test_repetitive_response_is_graded_quickly(piece):
    verifier = make_verifier("math")
    start = time.process_time()
    for repeated in (piece * (1900 // len(piece)), piece * 20_000):
        for response in (f"The answer is {repeated}", rf"\boxed{{{repeated}}}"):
            verifier.judge(response, Problem("?", "yes"))
            verifier.judge(response, Problem("?", "A", options=("2", "Paris")))
            verifier.get_vote_keys([repeated])
    assert time.process_time() - start < 5


CAPITALS = ("London", "Paris", "Rome", "A city that is gone. Nobody knows it")
NUMBERS = ("12", r"\frac{1}{2}", "5 cm", "5 m")


@pytest.mark.parametrize("verifier_name", ["math", "exact"])
@pytest.mark.parametrize(
    ("response", "options", "expected"),
    [
        *(
            (response, CAPITALS, "B")
            for response in [
                "B",
                "(B)",
                "b",
                "B.",
                "B) Paris",
                "B. Paris",
                "**B. Paris**",
                "(B) Paris",
                "Paris",
                r"\boxed{\text{B}}",
                r"\boxed{\text{Paris}}",
                r"\boxed{\textbf{(B)}\ \text{Paris}}",
                "The answer is B.",
                "The answer is B. Paris",
                "The answer is option B",
                "The answer is Paris (B).",
                "Answer: **B**",
                "The answer is B, because London is in England.",
                "The capital of France is Paris.",
                "So option B is correct.",
                "I choose B.",
                "答案是B。",
                "B\n\nIt has been the capital for centuries.",
                "A) London is wrong.\nB) Paris fits.\nSo the correct option is B.",
                "A</think><answer>B</answer>",
            ]
        ),
        *(
            (response, CAPITALS, None)
            for response in [
                "B or C",
                "The answer is B or C.",
                "The answer is B, C.",
                "The answer is B and C",
                "B) Rome",
                "The answer is B. Rome",
                "(B) Paris or (C) Rome",
                "Paris or Rome",
                r"\boxed{B} and \boxed{C}",
                "A) London\nB) Paris\nC) Rome",
                "The answer is not B.",
                "B is wrong.",
                "The wrong answer is B.",
                "I think it is B, but it could be C.",
                "The answer is B. No wait, it is C.",
                "A) 12 B) 13",
                "(a) or (b)",
                r"\boxed{A - 1}",
                "B\n\nOn reflection it must surely be Rome.",
                "A good question.",
                "The answer is E.",
                "",
            ]
        ),
        (f"The answer is {CAPITALS[3]}.", CAPITALS, "D"),
        (CAPITALS[3], CAPITALS, "D"),
        (r"\boxed{12}", NUMBERS, "A"),
        ("So she has 12 apples.", NUMBERS, "A"),
        ("The answer is 0.5.", NUMBERS, "B"),
        ("The answer is 5 meters.", NUMBERS, "D"),
        ("The answer is 5.", NUMBERS, None),
        ("The answer is (B) 12.", NUMBERS, None),
        ("A", ("B", "A"), "A"),
        (r"\boxed{B}. Wait, the answer is C.", CAPITALS, "C"),
        ("The answer is (A) 13.", NUMBERS, None),
        (r"\boxed{A: -2}", ("2", "-2"), None),
        (r"\boxed{2X}", ("2x", "3x"), None),
    ],
)
def test_multiple_choice_response_selects_one_option(verifier_name, response, options, expected):
    verifier = make_verifier(verifier_name)
    verdicts = {letter: verifier.judge(response, Problem("?", letter, options=options)) for letter in "ABCD"}
    assert verdicts["A"].answer == expected
    assert [letter for letter, verdict in verdicts.items() if verdict.correct] == ([expected] if expected else [])


@pytest.mark.parametrize(
    "answer",
    [r"\sqrt{8/(3-8/3)}", "8/(3-8/3) + x", r"8/(3-8/3)\pi", "8/(3-8/3) or 8*3", r"\boxed{8*3} and \boxed{8/(3-8/3)}"],
)
def test_countdown_rejects_solution_that_is_part_of_answer(answer):
    assert not make_verifier("game24").judge(f"Answer: {answer}", Problem("?", row={"numbers": [3, 3, 8, 8]})).correct


@pytest.mark.parametrize(
    ("response", "reference", "expected"),
    [
        (r"\boxed{Yes}", True, True),
        (r"\boxed{\text{No}}", False, True),
        ("The answer is false.", "no", True),
        ("True. Cats are mammals.", "yes", True),
        (r"\boxed{Yes}", False, False),
        (r"\boxed{No}", True, False),
        ("True or false?", "yes", False),
    ],
)
def test_yes_and_no_equal_booleans(response, reference, expected):
    assert verify_math(response, reference) is expected


@pytest.mark.parametrize("dash", ["-", "--", r"\text{-}", r"\text{ -- }", r"\text{–}", r"\textendash "])
@pytest.mark.parametrize("template", ["20{}10", "20.5{}10.5", r"20{}10 \text{{ cm}}", r"\$20{}\$10"])
def test_range_is_not_a_difference(template, dash):
    response = rf"\boxed{{{template.format(dash)}}}"
    assert not verify_math(response, "10")
    assert not verify_math(response, "30")
    assert verify_math(response, template.format("-"))


@pytest.mark.parametrize("template", ["3 {}", "So he has 3 {} left.", "The answer is 3 big {}.", r"$\boxed{{3}}$ {}."])
def test_noun_after_value_must_match_reference(template):
    assert not verify_math(template.format("cats"), "3 dogs")
    assert verify_math(template.format("dogs"), "3 dogs")
    assert verify_math(template.format("cats"), "3")


@pytest.mark.parametrize("ending", ["", " left", " in total", " altogether", " remaining", " of them", " now"])
def test_word_after_value_need_not_be_noun(ending):
    assert verify_math(f"So he has 3{ending}.", "3 dogs")
