"""Which columns `load_task` selects, and how it reads options and chat messages."""

import json
import re

import pandas
import pytest
from hypothesis import given, strategies

from lightsearch.errors import InputError
from lightsearch.games import Problem, load_task
from lightsearch.games.reasoning.problem import serialise_problem

QUESTION = "What is 2 + 2?"
CITIES = ["Paris", "Rome", "Oslo", "Bern"]
CITY_LINES = "A. Paris\nB. Rome\nC. Oslo\nD. Bern"
USER = {"role": "user", "content": QUESTION}


def read_row(row, **options):
    (problem,) = load_task([row], **options).problems
    return problem.prompt, problem.reference


def reward_everything(response, row):
    return 1.0


@pytest.mark.parametrize(
    "row",
    [
        {"Problem": 1, "Prompt": QUESTION, "Answer": 4},
        {"Problem": "1", "Prompt": QUESTION, "Answer": 4},
        {"Question": "Q12", "Problem": QUESTION, "Answer": 4},
        {"Question": "2024-I-3", "prompt": QUESTION, "Final Answer": 4},
        {"question": "", "prompt": QUESTION, "answer": 4},
        {"question": QUESTION, "reference": "Smith et al. (2019)", "ground_truth": 4},
        {"question": QUESTION, "reference": "https://example.org/a", "solution": 4},
        {"question": QUESTION, "answer": 4, "reference": "p. 12"},
        {"question": QUESTION, "answer": 4, "ground_truth": "4.0"},
        {"question": QUESTION, "answer": "", "groundTruth": 4},
        {"problem": QUESTION, "solution": r"We add, and find $\boxed{2^2}$.", "answer": 4},
        {"problem": QUESTION, "messages": [USER, {"role": "assistant", "content": "4"}], "answer": 4},
        {"input": QUESTION, "target": 4, "id": 7},
        {"instruction": QUESTION, "input": "", "output": 4},
        {"question": QUESTION, "reward_model": {"style": "rule", "ground_truth": "4"}},
        {"question": QUESTION, "reward_model": "{'ground_truth': '4'}"},
        {"question": QUESTION, "reward_model.ground_truth": 4},
        {"question": QUESTION, "context": "2 + 2", "answer": 4},
        {"question": QUESTION, "a": 2, "b": 2, "answer": 4},
        {"question": QUESTION, "options": {"temperature": 0}, "choices": [], "answer": 4},
    ],
    ids=str,
)
def test_columns_with_one_reading_are_selected(row):
    assert read_row(row) == (QUESTION, "4")


@pytest.mark.parametrize(
    ("row", "setting", "column"),
    [
        ({"problem": "Addition", "prompt": QUESTION, "answer": 4}, "question", "prompt"),
        ({"Problem": 1, "Wording": QUESTION, "Answer": 4}, "question", "Wording"),
        ({"input": "2, 2", "task": QUESTION, "answer": 4}, "question", "task"),
        ({"question": QUESTION, "answer": 5, "ground_truth": 4}, "answer", "ground_truth"),
        ({"question": QUESTION, "reference": "AMC-7", "ground_truth": 4}, "answer", "ground_truth"),
        ({"question": QUESTION, "answer": 5, "solution": 4}, "answer", "solution"),
        ({"question": QUESTION, "reference": "Smith 2019", "result": 4}, "answer", "result"),
        ({"question": QUESTION, "label": "algebra", "result": 4}, "answer", "result"),
        ({"question": QUESTION, "answer": {"value": 4}}, "answer", "answer.value"),
        ({"question": QUESTION, "context": "One.", "passage": "Two.", "answer": 4}, "context", "none"),
        ({"question": QUESTION, "context": {"title": ["One"]}, "answer": 4}, "context", "none"),
        ({"question": QUESTION, "paragraph": 17, "answer": 4}, "context", "none"),
        ({"question": QUESTION, "options": "verbose", "answer": 4}, "options", "none"),
    ],
    ids=str,
)
def test_ambiguous_columns_require_a_setting(row, setting, column):
    with pytest.raises(InputError, match=rf"columns\.{setting}="):
        read_row(row, skip_bad_rows=True)
    assert read_row(row, columns={setting: column}) == (QUESTION, "4")


def test_limit_does_not_change_the_selected_columns():
    rows = [{"question": QUESTION, "answer": 4, "ground_truth": truth} for truth in (4, 5)]
    with pytest.raises(InputError, match=r"columns\.answer="):
        load_task(rows, limit=1)


def test_rows_may_use_different_column_names():
    rows = [{"question": QUESTION, "answer": 4}, {"Problem": "Why?", "solution": r"So it is \boxed{5}."}]
    assert [problem.reference for problem in load_task(rows).problems] == ["4", r"So it is \boxed{5}."]


@pytest.mark.parametrize(
    ("row", "columns"),
    [
        ({"Body": "Tom has 4.", "Question": "How many?", "Equation": "4"}, {}),
        ({"context": ["Tom has 4."], "question": "How many?"}, {}),
        ({"instruction": "Tom has 4.", "input": "How many?"}, {}),
        ({"Body": "Tom has 4.", "text": "How many?"}, {"question": "text"}),
        ({"setup": "Tom has 4.", "question": "How many?"}, {"context": "Setup"}),
    ],
)
def test_context_precedes_the_question(row, columns):
    assert read_row(row | {"Answer": 4}, columns=columns)[0] == "Tom has 4.\n\nHow many?"


def test_description_names_the_selected_and_unused_columns():
    task = load_task([{"ID": "a-1", "Body": "Tom has 4.", "Question": "How many?", "Answer": 4}])
    assert task.description == (
        "Reading the task: question from 'Question'; context from 'Body'; answer from 'Answer'; "
        "not in the prompt: 'ID'; verifier=math"
    )
    assert load_task("sums").description == ""


@pytest.mark.parametrize(
    ("columns", "verifier_name"),
    [
        ({}, "countdown"),
        ({"question": "Numbers: 2, 7. Goal: 9.", "answer": "2 + 7"}, "countdown"),
        ({"solution": ["1 * 2 = 2", "2 + 7 = 9"]}, "countdown"),
        ({"question": "What is the sum of 2 and 7?", "answer": "2 + 7 = 9"}, "math"),
        ({"question": "Using 2 and 7, create an equation that equals 9."}, "countdown"),
        ({"question": "Use 2 and 7 to make 9.", "answer": 9}, "countdown"),
        ({"question": "Which indices of 2, 7 add up to 9?", "answer": "0, 1"}, "math"),
        ({"question": "How many expressions over 2, 7 make 9?", "answer": 2}, "math"),
        ({"question": "What is the sum of 2 and 7?", "answer": 9}, "math"),
        ({"question": "What is the sum of 2 and 7?"}, None),
        ({"answer": "yes"}, None),
    ],
)
def test_countdown_is_selected_only_for_puzzles(columns, verifier_name):
    rows = [{"numbers": [2, 7], "target": 9} | columns]
    if verifier_name is None:
        with pytest.raises(InputError, match="verifier=countdown"):
            load_task(rows)
    else:
        assert load_task(rows).description.endswith(f"verifier={verifier_name}")


def test_game24_is_not_selected_for_another_question():
    with pytest.raises(InputError, match="verifier=game24"):
        load_task([{"question": "Sort 4, 1, 3, 2.", "numbers": [4, 1, 3, 2]}])


OPTION_FORMS = [
    {"choices": CITIES},
    {"Options": json.dumps(CITIES)},
    {"options": "['Paris' 'Rome'\n 'Oslo' 'Bern']"},
    {"options": "Paris | Rome | Oslo | Bern"},
    {"options": "a ) Paris , b ) Rome , c ) Oslo , d ) Bern"},
    {"options": ["A)Paris", "B)Rome", "C)Oslo", "D)Bern"]},
    {"options": {"B": "Rome", "A": "Paris", "C": "Oslo", "D": "Bern", "E": None}},
    {"choices": {"text": CITIES, "label": list("ABCD")}},
    {"choices": f"{{'text': array({CITIES},\n dtype=object), 'label': array({list('ABCD')}, dtype=object)}}"},
    {"choices": [{"label": label, "text": text} for label, text in zip("abcd", CITIES, strict=True)]},
    dict(zip("ABCD", CITIES, strict=True)),
    dict(zip("abcde", [*CITIES, ""], strict=True)),
    {f"Option {letter}": text for letter, text in zip("ABCD", CITIES, strict=True)},
    {f"choice_{index}": text for index, text in enumerate(CITIES, 1)},
]


@pytest.mark.parametrize("options", OPTION_FORMS, ids=lambda options: str(options)[:30])
def test_options_follow_the_question_and_the_reference_is_a_letter(options):
    for answer in ("D", "(d)", "D) Bern", "Option D", "bern", "Option 4", 4, "4", "The answer is D.", r"So \boxed{D}"):
        (problem,) = load_task([{"question": "Which?", **options, "answer": answer}]).problems
        assert (problem.prompt, problem.reference, problem.options) == (f"Which?\n\n{CITY_LINES}", "D", tuple(CITIES))


@pytest.mark.parametrize(
    ("options", "answers", "expected"),
    [
        (CITIES, [1, 0, 3], "BAD"),
        (CITIES, [1, 4, 2], "ADB"),
        (CITIES, ["B", "Oslo", 0], "BCA"),
        (["3", "4", "5", "6"], ["4", "3"], "BA"),
        (["3", "4", "5", "6"], [4, 6], "BD"),
        (["3", "4", "5", "6"], [3, 0], "DA"),
        (["B", "A", "O"], ["A", "O"], "BC"),
        ({"text": CITIES, "label": list("1234")}, ["2", "3"], "BC"),
    ],
)
def test_answer_format_is_inferred_from_the_whole_column(options, answers, expected):
    rows = [{"question": "Which?", "choices": options, "answerKey": answer} for answer in answers]
    assert "".join(problem.reference for problem in load_task(rows).problems) == expected
    assert load_task(rows, limit=1).problems[0].reference == expected[0]


@pytest.mark.parametrize(
    ("options", "answer", "expected"),
    [(CITIES, 1, {"index0": "B", "index1": "A"}), (["B", "A"], "A", {"letter": "A", "text": "B"})],
)
def test_ambiguous_answer_format_requires_a_setting(options, answer, expected):
    row = {"question": "Which?", "choices": options, "answer": answer}
    with pytest.raises(InputError, match=r"columns\.answer_format="):
        read_row(row)
    assert {name: read_row(row, columns={"answer_format": name})[1] for name in expected} == expected


@pytest.mark.parametrize("answer", ["E", "Lima", "A, B", "B) Paris", 4, -1, ["A", "B"]])
def test_answer_that_denotes_no_single_option_is_refused(answer):
    rows = [{"question": "Which?", "choices": CITIES, "answer": value} for value in (0, 0, answer)]
    with pytest.raises(InputError, match="row 3: its answer"):
        load_task(rows)


def test_options_in_the_question_are_not_repeated():
    question = "Which? (A) Paris (B) Rome (C) Oslo (D) Bern"
    assert read_row({"question": question, "choices": CITIES, "answer": "Rome"}) == (question, "B")
    assert read_row({"question": question, **dict(zip("ABCD", CITIES, strict=True)), "answer": 0}) == (question, "A")


@given(
    strategies.lists(strategies.from_regex(r"[a-z][a-z ,;'\"|\\]{1,8}[a-z]", fullmatch=True), min_size=2, unique=True),
    strategies.randoms(),
    strategies.sampled_from([list, json.dumps, str, lambda texts: str(pandas.Series(texts, dtype=object).values)]),
)
def test_reference_always_selects_the_answers_text(texts, rng, serialise):
    answer = rng.choice(texts[:26])
    (problem,) = load_task([{"question": "Which?", "choices": serialise(texts[:26]), "answer": answer}]).problems
    assert f"\n{problem.reference}. {answer}\n" in problem.prompt + "\n"


def test_serialised_problem_is_read_without_inference():
    rows = [{"question": "Which?", "choices": CITIES, "answer": answer} for answer in (1, 0)]
    expected = load_task(rows).problems[0]
    (actual,) = load_task([json.loads(json.dumps(serialise_problem(expected)))]).problems
    assert vars(actual) == vars(expected)


@pytest.mark.parametrize(
    "messages",
    [
        [{"role": "User", "content": QUESTION}, {"role": "Assistant", "content": "4"}],
        [USER, {"role": "model", "content": "4"}],
        [{"from": "human", "value": QUESTION}, {"from": "gpt", "value": "4"}],
        [{"role": "user", "parts": [{"text": QUESTION}]}, {"role": "model", "parts": ["4"]}],
        [
            {"role": "user", "content": [{"type": "text", "text": "What is "}, {"type": "text", "text": "2 + 2?"}]},
            {"role": "assistant", "content": [{"type": "text", "text": "4"}]},
        ],
    ],
)
def test_reply_becomes_the_reference_under_any_role_name(messages):
    assert read_row({"messages": messages}) == ([USER], "4")
    assert read_row({"messages": str(messages).replace("}, {", "}\n {")}) == ([USER], "4")


def test_last_message_with_unknown_role_is_refused():
    with pytest.raises(InputError, match="unknown role 'bard'"):
        read_row({"messages": [USER, {"role": "Bard", "content": "4"}], "answer": 4})


@pytest.mark.parametrize("reference", ["March 2020", "The total is 2000."])
def test_reference_with_a_year_is_no_citation(reference):
    assert read_row({"question": QUESTION, "reference": reference}) == (QUESTION, reference)


def test_image_part_is_refused():
    with pytest.raises(InputError, match="content part of type 'image_url'"):
        Problem([{"role": "user", "content": [{"type": "image_url", "image_url": {}}]}])


@pytest.mark.parametrize(
    "prefill",
    [
        "<think>",
        "<think>\nOkay, so",
        "<think>\n\n</think>\n\n",
        "Let me solve this step by step.\n<think>",
        "Let's think step by step.",
        "Answer:",
        "The answer is",
        "The answer is: ",
        "The final answer is $\\boxed{",
        "Step 1:",
        "```python\n",
        "{",
        "(",
        "To solve this, we",
        "<|channel|>analysis<|message|>",
    ],
)
def test_prefill_stays_in_the_prompt_and_is_no_reference(prefill):
    messages = [USER, {"role": "assistant", "content": prefill}]
    (problem,) = load_task([{"messages": messages, "answer": 4}]).problems
    assert (problem.prompt, problem.prefill, problem.reference) == (messages, prefill, "4")
    assert read_row({"messages": messages}, verifier=reward_everything) == (messages, None)
    with pytest.raises(InputError, match="last message is a prefill"):
        read_row({"messages": messages})


@pytest.mark.parametrize(
    "reply",
    [
        "4",
        "It is 5.",
        "Let's think step by step. 2 + 2 = 4.",
        "<think>Add.</think>4",
        r"<think>So \boxed{4}",
        "4<|end|>",
    ],
)
def test_complete_reply_is_removed_from_the_prompt(reply):
    messages = [USER, {"role": "assistant", "content": reply}]
    assert read_row({"messages": messages}) == ([USER], reply)
    assert read_row({"messages": messages, "answer": 4}) == ([USER], "4")


@pytest.mark.parametrize("text", ["<think>2 + 2 = 4, so", "Certainly!"])
def test_ambiguous_last_message_requires_a_setting(text):
    message = {"role": "assistant", "content": text}
    row = {"messages": [USER, message], "answer": 4}
    with pytest.raises(InputError, match=re.escape("columns.last_message=prefill")):
        read_row(row)
    assert read_row(row, columns={"last_message": "reply"})[0] == [USER]
    assert read_row(row, columns={"last_message": "prefill"})[0] == [USER, message]
    assert len(read_row({"messages": [USER, message | {"prefix": True}], "answer": 4})[0]) == 2


def test_last_message_shared_by_rows_with_different_answers_is_a_prefill():
    message = {"role": "assistant", "content": "Here is part 1."}
    rows = [{"messages": [USER | {"content": f"{number}?"}, message], "answer": number} for number in (1, 2)]
    assert [problem.prefill for problem in load_task(rows).problems] == ["Here is part 1."] * 2
    message["content"] = "Of course."
    with pytest.raises(InputError, match=re.escape("columns.last_message=prefill")):
        load_task([{"messages": row["messages"]} for row in rows])


@pytest.mark.parametrize("columns", [{"decimal": "dot"}, {"anwser": "a"}, {"context": "missing"}])
def test_invalid_column_setting_is_refused(columns):
    with pytest.raises(InputError, match="unknown"):
        read_row({"question": QUESTION, "answer": 4}, columns=columns)


JSON_VALUES = strategies.recursive(
    strategies.none()
    | strategies.integers(0, 4)
    | strategies.floats()
    | strategies.sampled_from(["", "A", "[{", "a b"]),
    lambda children: (
        strategies.lists(children, max_size=3)
        | strategies.dictionaries(strategies.sampled_from(["role", "content", "text", "label", "A"]), children)
    ),
    max_leaves=5,
)
COLUMN_NAMES = [
    "question",
    "prompt",
    "answer",
    "reference",
    "choices",
    "context",
    "numbers",
    "target",
    "A",
    "B",
    "input",
]


@given(
    strategies.lists(strategies.dictionaries(strategies.sampled_from(COLUMN_NAMES), JSON_VALUES), max_size=2),
    strategies.sampled_from(["auto", reward_everything]),
)
def test_arbitrary_rows_load_or_raise_input_error(rows, verifier):
    try:
        task = load_task([{"question": QUESTION} | row for row in rows], verifier=verifier, skip_bad_rows=True)
    except InputError:
        return
    assert len(task.problems) + len(task.skipped) == len(rows)


@pytest.mark.parametrize(
    ("rows", "name"),
    [
        ([{"Setting": "A train travels for two hours.", "question": "How far?", "answer": 8}], "Setting"),
        ([{"question": "How far?", "facts": "A train travels 4 km twice.", "answer": 8}], "facts"),
        ([{"question": "Add the numbers.", "input": "3, 5", "answer": 8}], "input"),
        ([{"question": "Count its letters.", "word": word, "answer": len(word)} for word in ("a", "to")], "word"),
    ],
)
def test_unused_column_with_a_part_of_the_problem_requires_a_setting(rows, name):
    with pytest.raises(InputError, match=rf"columns\.context={name} or columns\.context=none"):
        load_task(rows)
    assert load_task(rows, columns={"context": name}).problems[0].prompt.startswith(rows[0][name])
    assert load_task(rows, columns={"context": "none"}).problems[0].prompt == rows[0]["question"]
    assert load_task(rows, template_columns=(name,)).problems[0].prompt == rows[0]["question"]


@pytest.mark.parametrize(
    "columns",
    [
        {"explanation": "Two and two make four, of course."},
        {"unit": "Sums of whole numbers below ten"},
        {"input": "2 + 2"},
        {"attempt1": 4, "attempt2": 5},
        {"aliases": ["4", "four"]},
    ],
    ids=str,
)
def test_annotations_stay_out_of_the_prompt(columns):
    assert read_row(columns | {"question": QUESTION, "answer": 4}) == (QUESTION, "4")


def test_context_that_a_template_inserts_is_not_repeated():
    row = {"context": "Tom has 4.", "question": "How many?", "answer": 4}
    assert read_row(row, template_columns=("context",))[0] == "How many?"


@pytest.mark.parametrize(
    "columns",
    [
        {f"Antwort {letter}": text for letter, text in zip("ABCD", CITIES, strict=True)} | {"answer": "D"},
        {f"ending{index}": text for index, text in enumerate(CITIES)} | {"label": "Bern"},
        {"candidates": CITIES, "answer": "Bern"},
        {"options": CITIES, "answer": None, "label": "D"},
    ],
    ids=str,
)
def test_options_under_other_names_follow_the_question(columns):
    assert read_row({"question": "Which?"} | columns) == (f"Which?\n\n{CITY_LINES}", "D")


def test_letter_answers_with_an_unknown_list_column_require_a_setting():
    with pytest.raises(InputError, match=r"columns\.options=cities or"):
        read_row({"question": "Which?", "cities": CITIES, "answer": "D"})


@pytest.mark.parametrize(
    "distractors",
    [{f"Incorrect Answer {index}": CITIES[index] for index in (1, 2, 3)}, {"incorrect_answers": CITIES[1:]}],
)
def test_correct_answer_is_shuffled_among_its_distractors(distractors):
    rows = [{"Question": f"Which {index}?", "Correct Answer": "Paris"} | distractors for index in range(40)]
    problems = load_task(rows).problems
    assert {problem.reference for problem in problems} == set("ABCD")
    assert all(f"{problem.reference}. Paris" in problem.prompt for problem in problems)
    assert {tuple(sorted(problem.options)) for problem in problems} == {tuple(sorted(CITIES))}
    assert load_task(rows[5:6]).problems[0].prompt == problems[5].prompt
