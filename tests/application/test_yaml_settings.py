"""YAML files of settings: scalars, escape sequences, aliases, and the config.yaml of a run directory."""

import dataclasses
import re

import pytest
import yaml
from hypothesis import given, strategies

from lightsearch.config import compose as training
from lightsearch.config.code import Code
from lightsearch.config.schema import as_yaml
from lightsearch.config.yaml_documents import load_yaml
from lightsearch.errors import InputError
from lightsearch.reasoning import config as reasoning


@pytest.fixture
def write_yaml(tmp_path):
    def write_file(text):
        path = tmp_path / "settings.yaml"
        path.write_text(text, encoding="utf-8")
        return path

    return write_file


@pytest.mark.parametrize(
    "text",
    ["1:30", "0101", "No", "off", "true", "1.10", "1e5", "0x1F", "1_000", "+5", "2027-01-08", ".5", "=", "???", "12"],
)
def test_text_setting_keeps_its_spelling(write_yaml, text):
    config = reasoning.compose(write_yaml(f"prompt: {text}\nanswer: {text}\ncolumns:\n  answer: {text}"), {}, Code())
    assert (config.prompt, config.answer, config.columns.answer) == (text, text, text)


@pytest.mark.parametrize("prompt", [r"What is ${1 \over 2}$ of 8?", "${oc.env:HOME}", "${", r"\frac{1}{2} \times 4"])
@pytest.mark.parametrize("quote", ["", "'"])
def test_prompt_is_not_interpolated(write_yaml, prompt, quote):
    assert reasoning.compose(write_yaml(f"prompt: {quote}{prompt}{quote}"), {}, Code()).prompt == prompt


@pytest.mark.parametrize("text", ["No", "off", "0", "1.10"])
@pytest.mark.parametrize("template", ["search.stop: {}", "search.stop: [{}]", "search.beam:\n  stop: {}"])
def test_search_stop_keeps_its_spelling(write_yaml, template, text):
    config = reasoning.compose(write_yaml(f"search: beam\n{template.format(text)}"), {}, Code())
    assert config.search["beam"]["stop"] == [text]


def test_stop_argument_of_game_search_keeps_its_type(write_yaml):
    assert training.read_file(write_yaml("search: {stop: 5}"), is_for_game=True) == {"search": {"stop": 5}}


def test_other_settings_keep_their_types(write_yaml):
    path = write_yaml(
        "env: gym:CartPole-v1\nseed: 010\nlearner: {learning_rate: 1e-3, symmetries: no}\nout:\n"
        "env_args: {flag: true, scale: 1e-2, size: 4, time: 1:30, pattern: 0101}"
    )
    settings = training.read_file(path)
    assert settings["env_args"] == {"flag": True, "scale": 0.01, "size": 4, "time": "1:30", "pattern": "0101"}
    config = training.compose(path, {"algo": "muzero"}, Code())
    assert (config.seed, config.learner.learning_rate, config.learner.symmetries, config.out) == (10, 1e-3, False, None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (r'prompt: "What is \frac{1}{2}?"', r"line 1: prompt has the control character U+000C in place of the \f"),
        ("seed: 1\n" + r'system: "Use \boxed{}."', r"line 2: system has the control character U+0008"),
        (r'prompt: "2 \times 3"', r"write \\times"),
        (r'prompt: "\alpha + 1"', r"write \\alpha"),
        (r'prompt: "x \neq 1"', r"write \\neq"),
        (r'prompt: "\sqrt{2}"', "a backslash in double quotes starts an escape sequence"),
        ("answer: {1, 2}", "answer must be text"),
        ("seed: 1\nseed: 2", "duplicate key seed"),
        ("seed: !!int x", "does not match its tag"),
        ("seed: !!python/object/apply:os.getpid []", "could not determine a constructor"),
        ("env_args: &a {x: *a}", "an alias contains itself"),
        ("env_args: &a {<<: *a}", "an alias contains itself"),
        ("env_args: " + "[" * 100 + "]" * 100, "levels deep"),
    ],
    ids=lambda value: value[:30],
)
def test_invalid_yaml_is_refused_with_its_cause(write_yaml, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        training.read_file(write_yaml(text))


@pytest.mark.parametrize("template", ["[{}]", "{{<<: [{}]}}"])
def test_exponential_aliases_are_refused(template):
    lines = ["a0: &a0 {x: 1}"]
    lines += [f"a{level}: &a{level} " + template.format(f"*a{level - 1}," * 9) for level in range(1, 20)]
    with pytest.raises(yaml.YAMLError, match="aliases expand to more than 100,000 values"):
        load_yaml("\n".join(lines))


def test_aliases_and_intended_escapes_are_read(write_yaml):
    path = write_yaml('seed: &seed 7\nname: *seed\nsystem: "a\\nequal\\tb"\nsearch: &a {x: 1}\nplay: {<<: *a, y: 2}')
    expected = {"seed": 7, "name": "7", "system": "a\nequal\tb", "search": {"x": 1}, "play": {"x": 1, "y": 2}}
    assert training.read_file(path) == expected


@given(strategies.text("01:.eE+-xNo ${}\\'\"\n#", max_size=8), strategies.floats(allow_nan=False))
def test_load_yaml_inverts_safe_dump(text, number):
    document = {"text": text, "number": number}
    assert load_yaml(yaml.safe_dump(document)) == document


@pytest.mark.parametrize("preset", ["tic_tac_toe", "treerl_paper"])
def test_printed_config_composes_to_itself(write_yaml, preset):
    overrides = {"out": "0101", "resume": "auto"} | ({"task": "sums"} if "paper" in preset else {})
    expected = training.compose(preset, overrides, Code())
    actual = training.compose(write_yaml(as_yaml(expected)), {}, Code())
    assert dataclasses.asdict(actual) == dataclasses.asdict(expected)


@pytest.mark.parametrize("settings", [{"env": "tic_tac_toe"}, {"algo": "grpo", "task": "sums"}])
@pytest.mark.parametrize("run_file_name", ["system.json", "checkpoint.pt"])
def test_config_of_copied_run_starts_a_new_run(tmp_path, settings, run_file_name):
    stored = training.compose(None, settings | {"out": str(tmp_path / "original"), "resume": "auto"}, Code())
    (tmp_path / "config.yaml").write_text(as_yaml(stored))
    (tmp_path / run_file_name).touch()

    config = training.compose(tmp_path / "config.yaml", {}, Code())
    assert (config.out, config.resume) == (None, None)
    config = training.compose(tmp_path / "config.yaml", {"out": "copy", "resume": "auto"}, Code())
    assert (config.out, config.resume) == ("copy", "auto")


@pytest.mark.parametrize("settings", [{"env": "tic_tac_toe"}, {"algo": "grpo", "task": "sums"}])
@pytest.mark.parametrize("file_name", ["config.yaml", "renamed.yaml"])
def test_config_copied_alone_cannot_continue_the_original(tmp_path, settings, file_name):
    original = tmp_path / "original"
    stored = training.compose(None, settings | {"out": str(original), "resume": "auto"}, Code())
    (tmp_path / file_name).write_text(as_yaml(stored))
    assert training.compose(tmp_path / file_name, {}, Code()).out == str(original)

    original.mkdir()
    (original / "checkpoint.pt").touch()
    with pytest.raises(InputError, match="add out=NEW"):
        training.compose(tmp_path / file_name, {"budget.steps": 99}, Code())
    assert training.compose(tmp_path / file_name, {"out": str(original)}, Code()).resume == "auto"


@pytest.mark.parametrize("line", ["prompt: Solve problem #3.", "answer: #5", "system: End with ####"])
def test_prompt_text_that_yaml_cuts_at_a_number_sign_is_refused(write_yaml, line):
    with pytest.raises(InputError, match="as a comment"):
        training.read_file(write_yaml(line))


def test_comments_and_lists_of_columns_are_read(write_yaml):
    path = write_yaml("prompt: 'Why #3?' #comment\nanswer: 5 # comment\ncolumns: {context: [a, b]} #comment")
    config = reasoning.compose(path, {}, Code())
    assert (config.prompt, config.answer, config.columns.context) == ("Why #3?", "5", "a,b")
