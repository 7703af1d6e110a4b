import time
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightsearch.games import MathVerifier, Problem, load_task, make_verifier, verify_math
from lightsearch.games.reasoning.forms import vote_key


@pytest.mark.parametrize(
    ("response", "reference"),
    [
        (r"So \boxed{\frac{1}{2}}.", "0.5"),
        (r"\boxed{\sqrt{12}}", r"2\sqrt{3}"),
        (r"\boxed{3x - y + 13 = 0}", "3*x-1*y+13=0"),
        (r"First \boxed{1}, but then \boxed{2}", "2"),
        (r"\boxed{(1, \pi)}", r"$\left( 1, \pi \right)$"),
        (r"\boxed{x = 5}", 5),
        (r"\boxed{\$1,200.50}", "1200.5"),
        (r"\boxed{18 \text{ dollars}}", "18"),
        (r"\boxed{90^\circ}", "90"),
        (r"\boxed{50\%}", "50"),
        (r"\boxed{0.333333}", r"\frac13"),
        (r"\boxed{\text{Evelyn}}", r"\text{Evelyn}"),
        ("3 + 4 = 7\n#### 1,000", "She has 5 + 5.\n#### 1000"),
        ("The answer is: -3. I hope that helps 2 of you!", "-3"),
        ("**Final Answer:** $x^2 + 1$", "1 + x^2"),
        ("The answer is\n\\[ \\frac{3}{4} \\]", "3/4"),
        ("The answer is (B).", "B"),
        ("The answer is yes.", "Yes"),
        ("The capital of France is Paris.", "Paris"),
        ("So she makes $18 every day.", "18"),
        ("So she makes **18** dollars.", "18"),
        ("So, Tom has 17 - 9 = 8 apples.", "8"),
        ("The sum of 3, 4 and 5 is 12.", "12"),
        ("3 + 4 = 7", "7"),
        ("<think>The answer is 4.</think>It comes to 5.", "5"),
        ("42", 42.0),
        ("He has 5 more than 20, which is 20+5 = 25kg.", "25"),
        (r"\boxed{\frac{9}{5}}", r"1\frac{4}{5}"),
        (r"\boxed{-1 \frac{1}{2}}", "-1.5"),
        ("So she makes $18 every day.\n\nI hope this helps! Let me know if you have questions.", "18"),
        ("So, the difference between them is 7.", "7"),
        ("12 students did not pass.", "12"),
        ("The answer is 18, since she sells 9 eggs at $2 each.", "18"),
        ("The answer is 5 because the other side is 3.", "5"),
        ("**Answer:**\nFirst, 3+5 = 8.\nSo Tom has 16 apples.", "16"),
        ("#### 1. Count\n#### 2. Compute the money\nShe makes $18.", "18"),
        ("Janet makes $18 from selling 9 eggs.", "18"),
        ("Final answer: Mr. Smith has 18 apples.", "18"),
        ("The answer is 2 million.", "2,000,000"),
        ("The correct option is B.", "B"),
        ("The answer is B) 12.", "B"),
        ("Yes, it is prime.", "Yes"),
    ],
)
def test_right_answers_pass(response, reference):
    assert verify_math(response, reference) is True


@pytest.mark.parametrize(
    ("response", "reference"),
    [
        (r"\boxed{3x+4y+14=0}", "3*x-1*y+13=0"),
        ("3x+4y+14=0", "3*x-1*y+13=0"),
        (r"\boxed{2}", r"2\sqrt{3}"),
        (r"\boxed{1} and \boxed{2}", r"\{1, 2\}"),
        (r"First \boxed{1}, but then \boxed{2}", "1"),
        (r"It takes 5 steps: \boxed{4}", "5"),
        (r"\boxed{}", "0"),
        (r"\boxed{silent}", "listen"),
        (r"\boxed{0.0000001}", "0.0000002"),
        (r"\boxed{1/0}", "1"),
        (r"So far we have \boxed{12", "1"),
        ("It could be 3 or 4.", "4"),
        ("The answer is not 4.", "4"),
        ("I tried 18. I give up.", "18"),
        ("We try 1, 2 and 3", "3"),
        ("The answer is 2 times 3.", "3"),
        ("The answer is -3", "3"),
        ("", "0"),
        (r"\boxed{\frac{14}{5}}", r"1\frac{4}{5}"),
        (r"\boxed{52_9}", "52_8"),
        ("The answer is 5 because the other side is 3.", "3"),
        ("Tom has 5 + 3 - 2 apples.", "5"),
        ("The answer is 2 million.", "2"),
        ("It lies between 3 and 4.", "4"),
    ],
)
def test_wrong_or_uncommitted_answers_fail(response, reference):
    assert verify_math(response, reference) is False


def test_a_tower_of_powers_is_a_counted_time_out_in_a_worker_thread():
    verifier, problem = MathVerifier(seconds=1), Problem("?", "1")
    assert verifier.judge(r"\boxed{\sqrt{1}}", problem).correct
    with ThreadPoolExecutor(1) as thread:
        began = time.monotonic()
        slow = thread.submit(verifier.judge, r"\boxed{9^{9^{9^{9}}}}", problem).result()
        assert time.monotonic() - began < 5
        assert (slow.correct, slow.failure, verifier.failures) == (False, "no verdict within 1 s", 1)
        assert thread.submit(verifier.judge, r"\boxed{1}", problem).result().correct
        assert thread.submit(verifier.judge, r"\boxed{2^0}", problem).result().correct
    assert verifier.failures == 1


@given(st.fractions(-(10**6), 10**6, max_denominator=50), st.sampled_from([r"\boxed{{{}}}", "The answer is {}.", "{}"]))
def test_a_number_matches_itself_and_not_its_neighbour(number, form):
    assert verify_math(form.format(number), rf"\frac{{{2 * number.numerator}}}{{{2 * number.denominator}}}")
    assert not verify_math(form.format(number + Fraction(1, 7)), number)


def test_equal_answers_share_a_vote():
    assert len({vote_key(each) for each in ("1/2", "0.50", r"\dfrac{1}{2}", "$0.5", "x = 0.5", "2 / 4 = 0.5")}) == 1
    assert vote_key("12") != vote_key("1.2") != vote_key("-1.2")


@pytest.mark.parametrize(
    ("response", "correct"),
    [
        ("Answer: 8 / (3 - 8 / 3)", True),
        (r"\boxed{\frac{8}{3 - \frac{8}{3}} = 24}", True),
        ("So we get 24 = 8 \u00f7 [3 \u2212 8 \u00f7 3].", True),
        ("<answer>8/(3-8/3)</answer>", True),
        ("Answer: 8/(3-8/3) (which is 24)", True),
        ("Answer: 8 * 3", False),
        ("Answer: 8 + 8 + 3 + 3 = 24", False),
        ("Answer: 8 * 3 * 8 / 8", False),
        ("Answer: 8 / (3 - 3) + 8", False),
        ("Answer: 8 ** 8 ** 3 ** 3", False),
        ("Answer: 8 * 3 // 3 * 8", False),
        ("Answer: __import__('os').abort() or 24", False),
        ("Answer: " + "(" * 5000 + "24", False),
    ],
)
def test_the_game_of_24_is_parsed_exactly(response, correct):
    assert make_verifier("game24").judge(response, Problem("?", row={"Puzzles": "3 3 8 8"})).correct == correct


@pytest.mark.parametrize(("task", "arguments"), [("countdown", {"numbers": 6}), ("countdown", {}), ("game24", {})])
def test_generated_puzzles_have_their_solution(task, arguments):
    loaded = load_task(task, limit=50, task_args=arguments)
    assert all(loaded.verifier.judge(f"Answer: {problem.reference}", problem).correct for problem in loaded.problems)


@given(st.sampled_from(["exact", "countdown"]), st.text("0123456789+-*/()=.,{}\\$x \nboxed#", max_size=60))
def test_no_response_breaks_a_verifier(kind, response):
    assert not make_verifier(kind).judge(response, Problem("?", "yes", {"nums": [101, 103], "target": 2})).correct


@pytest.mark.parametrize("piece", ["1", "1,", "(", " ", "$", "\\(", "\\boxed{", "answer ", "1 is ", "a"])
def test_a_response_that_runs_on_is_read_quickly(piece):
    began = time.monotonic()
    for kind in ("math", "exact", "game24"):
        make_verifier(kind).answer("Then " + piece * 200_000 + "x")
    assert time.monotonic() - began < 5


def test_exact_match_ignores_case_and_punctuation_only():
    verifier, problem = make_verifier("exact"), Problem("?", "New York")
    assert all(verifier.judge(each, problem).correct for each in (" new  york.", 'Answer: "New York"'))
    assert not any(verifier.judge(each, problem).correct for each in ("York", "New York City", "It is not New York"))


def test_a_reward_function_sees_every_column_and_its_faults_are_counted_apart():
    verifier = make_verifier(lambda response, row: float(response) / row["Scale"], threshold=0.5)
    verdicts = [verifier.judge(each, Problem("?", row={"Scale": 10})) for each in ("5", "4", "five", "nan")]
    assert [(verdict.reward, verdict.correct) for verdict in verdicts] == [(0.5, True), (0.4, False), *[(0, False)] * 2]
    assert "ValueError" in verdicts[2].failure
    assert verifier.failures == 2
