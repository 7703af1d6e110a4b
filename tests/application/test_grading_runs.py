"""Rewards of None, votes, special tokens, and resumed runs whose verdicts come from another grader."""

import json
from pathlib import Path

import numpy as np
import pytest
from language import Dice, byte_tokenizer, digits_model, save, tiny_model

import lightsearch
from lightsearch.errors import InputError
from lightsearch.games import Problem, Verdict, make_verifier
from lightsearch.mcts import Chains, Confidence, EPTree, Frontier, Point, Prompt, Tree
from lightsearch.reasoning.grading import Grader
from lightsearch.runs import checkpoint
from lightsearch.tuning.collection import Collector
from lightsearch.tuning.credit import GRPO, TreeGRPO, TreeRL
from lightsearch.world_models import LocalSampler

ROWS = [{"question": f"Question {number}?", "answer": 2} for number in range(20)]


class PieceSampler:
    """Token i is `pieces[i]`."""

    def __init__(self, pieces):
        self.pieces = pieces

    def decode(self, tokens):
        return "".join(self.pieces[token] for token in tokens)


def build_flat_tree(log_probabilities, problem):
    """Return a tree whose leaf i is the single token i."""
    root = Point.root(Prompt(problem, 8))
    tree = Tree(0, root, Confidence(), 0, None)
    tree.ends = [root.followed_by([token], [value], True) for token, value in enumerate(log_probabilities)]
    tree.leaves = list(tree.ends)
    return tree


@pytest.mark.parametrize("credit", [GRPO(), GRPO(normalise=False), TreeRL(), TreeGRPO()])
def test_reward_of_none_leaves_other_advantages_as_without_that_response(credit):
    rewards = {"ab": 1, "ac": None, "d": 0, "ee": None, "ef": 1}
    collector = Collector(PieceSampler("abcdef"), make_verifier(lambda response, row: rewards[response]))

    def compute_advantages(*responses):
        root = Point.root(Prompt(Problem("?"), 99))
        tree = Tree(0, root, Confidence(), 0, None)
        for response in responses:
            tokens = ["abcdef".index(letter) for letter in response]
            siblings = [Point(end.sequence, 1) for end in tree.ends if end.tokens[0] == tokens[0]]
            fork = siblings[0] if siblings else root
            tree.ends.append(fork.followed_by(tokens[fork.depth :], np.zeros(len(tokens) - fork.depth), True))
        tree.leaves = list(tree.ends)
        advantages = collector.group(tree, credit).advantages
        return {collector.sampler.decode(leaf.tokens): values.tolist() for leaf, values in advantages.items()}

    assert compute_advantages(*rewards) == compute_advantages("ab", "d", "ef")
    assert compute_advantages("ac", "ee") == {}


@pytest.mark.parametrize(
    ("search", "credit"),
    [
        (Chains(), "grpo"),
        (EPTree(), "treerl"),
        (Frontier(block=3), "tree_grpo"),
        (
            Chains(),
            lambda tree, verdicts: {leaf: np.full(leaf.depth, verdicts[leaf].reward - 1) for leaf in tree.leaves},
        ),
    ],
)
def test_rollouts_omit_responses_whose_reward_is_none(search, credit):
    def reward(response, row):
        return None if "b" in response else 1

    sampler = Dice(limit=200, chances=(0.3, 0.1, 0.4, 0.2))
    paths = lightsearch.rollouts(sampler, ["?"] * 4, reward, search=search, credit=credit)
    assert paths
    assert not any("b" in path.text for path in paths)
    assert {path.advantages[-1] for path in paths} == {0}


def test_frontier_backs_up_nothing_for_reward_of_none():
    collector = Collector(Dice(limit=200), make_verifier(lambda response, row: None))
    (tree,) = collector.search(Frontier(block=3), [Problem("?")], 0)
    assert tree.leaves
    assert tree.passes == [[]]


def test_group_with_equal_rewards_besides_none_is_not_mixed():
    collector = Collector(PieceSampler("abc"), make_verifier(lambda response, row: None if response == "a" else 1))
    group = collector.group(build_flat_tree([0, 0, 0], Problem("?")), GRPO())
    assert not group.is_mixed
    assert group.verdicts[group.tree.leaves[0]] == Verdict("a", 0, False, "the reward function returned None", True)


def choose_response(verifier, responses, log_probabilities, problem):
    grader = Grader(PieceSampler(responses), make_verifier(verifier), Confidence(), "vote")
    return grader.record(build_flat_tree(log_probabilities, problem))["response"]


def test_vote_with_reward_function_ignores_closing_numbers():
    responses = ["return a - b\nIt has 2 inputs.", "return a * b\nIt has 2 inputs.", "return a + b\nIt is 1 line."]

    def reward(response, row):
        return "a + b" in response

    assert choose_response(reward, responses, [-3, -2, -1], Problem("?")) == responses[2]
    assert choose_response(reward, [*responses, responses[0]], [-3, -2, -1, -3], Problem("?")) == responses[0]
    reward.answer = lambda response: response.splitlines()[-1]
    assert choose_response(reward, responses, [-3, -2, -1], Problem("?")) == responses[1]


@pytest.mark.parametrize(
    ("verifier", "responses", "options"),
    [
        ("math", ["7", r"\boxed{1\,200}", r"\boxed{1200 \text{ eggs}}"], ()),
        ("math", [r"\boxed{5 \text{ million}}", r"\boxed{5}", r"\boxed{5.0}"], ()),
        ("math", ["5 m", "5 cm", "5 cm"], ()),
        ("math", ["A", "B", "The answer is Paris."], ("London", "Paris")),
        ("exact", ["1984", "Emma", "emma."], ()),
    ],
)
def test_vote_groups_answers_as_the_verifier_reads_them(verifier, responses, options):
    assert choose_response(verifier, responses, [-1, -2, -3], Problem("?", options=options)) == responses[1]


def test_rewards_and_votes_see_special_tokens():
    tokenizer = byte_tokenizer()
    tokenizer.add_special_tokens({"additional_special_tokens": ["</think>", "<answer>", "</answer>"]})
    sampler = LocalSampler(tiny_model(), tokenizer)
    response = "3</think><answer>5</answer>"
    tree = Tree(0, sampler.start([Problem("?", "5")])[0], Confidence(), 0, None)
    tokens = [*tokenizer.encode(response), tokenizer.eos_token_id]
    tree.ends = tree.leaves = [tree.root.followed_by(tokens, np.zeros(len(tokens)), True)]
    record = Grader(sampler, make_verifier("math"), Confidence(), "vote").record(tree)
    assert (record["response"], record["answer"], record["correct"]) == (response, "5", True)
    collector = Collector(sampler, make_verifier(lambda text, row: text == response))
    assert [verdict.reward for verdict in collector.judge(tree).values()] == [1]
    assert collector.scorer(uses_reference=True).score(tree.leaves) == [1]


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    model_path = save(tmp_path_factory.mktemp("model"), *digits_model(learns=True))
    return {"model": model_path, "task": ROWS, "max_tokens": 4, "precision": "float32", "quiet": True, "out": "out"}


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def store_as_earlier_grader(path):
    """Rewrite the trees in `path` as a grader would have that accepted every finished response."""
    records = read_lines(path)
    for record in records:
        del record["grader"]
        record |= {"passed": True, "correct": None if record["used_reference"] else True}
        for branch in record["branches"]:
            branch.pop("excluded", None)
            if branch["finished"]:
                branch |= {"reward": 1.0, "correct": True}
    Path(path).write_text("".join(json.dumps(record) + "\n" for record in records))


def select_verdicts(records):
    return {
        (record.get("step"), record["number"]): [
            record["correct"],
            record["passed"],
            record["used_reference"],
            record["truncated_leaves"],
            [(branch["tokens"], branch.get("reward"), branch.get("correct")) for branch in record["branches"]],
        ]
        for record in records
    }


def test_resumed_reason_run_is_graded_again(settings, capsys):
    labels = ["eptree", "frontier"]
    run = lightsearch.reason(search=labels, budget={"tokens": 24}, limit=4, **settings)
    expected = {label: select_verdicts(run.records(label)) for label in labels}
    for label in labels:
        store_as_earlier_grader(f"out/trees/{label}.jsonl")
    stored = Path("out/trees/eptree.jsonl").read_bytes()
    with pytest.raises(InputError, match="search= omits frontier"):
        lightsearch.reason(search="eptree", budget={"tokens": 24}, limit=4, **settings)

    resumed = lightsearch.resume("out", code=[ROWS], quiet=True)
    assert {label: select_verdicts(resumed.records(label)) for label in labels} == expected
    assert resumed.results["eptree"] == run.results["eptree"]
    assert "searches, which are repeated" in capsys.readouterr().err
    assert next(Path("out").glob("before-grader-*/trees/eptree.jsonl")).read_bytes() == stored


def test_resumed_training_run_is_graded_again(settings, capsys):
    small = {"budget.steps": 2, "held_out.problems": 4, "learner.problems": 4, "search.chains": 4}
    run = lightsearch.train(algo="grpo", **small, **settings)
    trees_path, checkpoint_path = Path("out/trees/chains.jsonl"), Path("out/checkpoint.pt")
    expected = select_verdicts(read_lines(trees_path))
    store_as_earlier_grader(trees_path)
    saved = checkpoint.load(checkpoint_path)
    del saved["grader"]
    saved["before"] |= {"accuracy": 0.99}
    saved["trees"][0] = trees_path.stat().st_size
    leaves = [branch for record in read_lines(trees_path) for branch in record["branches"] if branch["finished"]]
    saved["curriculum"]["solutions"] = {0: [next(leaf["tokens"] for leaf in leaves if leaf["answer"] != "2")]}
    checkpoint.save(checkpoint_path, saved)

    resumed = lightsearch.resume("out", code=[ROWS], budget={"steps": 3}, quiet=True)
    assert "updates up to step 2 cannot be graded again" in capsys.readouterr().err
    assert resumed.before == run.before
    records = read_lines(trees_path)
    assert select_verdicts(records[: len(expected)]) == expected
    assert len(records) == 12
    assert resumed.metrics[-1]["cached_problems"] == 0
    assert {row["steps"] for row in resumed.metrics if "reward" in row or "held_out_accuracy" in row} == {3}
    assert any("reward" in row for row in read_lines(next(Path("out").glob("before-grader-*/metrics.jsonl"))))
