"""Trees worth looking at: an agent's search, and the stored trees of a language model."""

import itertools
import textwrap
from collections import deque
from collections.abc import Iterator
from contextlib import closing, suppress
from difflib import SequenceMatcher
from functools import partial
from typing import Any

import numpy as np

from lightsearch.agent import Agent, load
from lightsearch.errors import InputError
from lightsearch.games import Episodes, Positions, Rules
from lightsearch.mcts import SearchResult, Segment
from lightsearch.mcts.explorer.outline import outline
from lightsearch.reports.groups import StoredRun
from lightsearch.reports.trajectory import uses_opengl

_SIMULATIONS = 200  # with the real rules


def game_outline(agent: Agent, position: Positions, result: SearchResult) -> Any:
    """A learned model has no boards, so there the rules show what its moves would lead to, as far as they can."""
    root, rules, known = result.tree(0).with_choice(result.action[0]), agent.rules, {0: position}
    if not agent.config.model.learned:
        return outline(root, *root.tellers())

    def before(node: Any) -> Positions | None:
        parent = known.get(node.parent.index)
        return None if parent is None or node.parent.chance or parent.player[0] < 0 else parent

    def render(node: Any) -> str | None:
        if node.index and (parent := before(node)) is not None and parent.legal[0, node.action]:
            known[node.index] = rules.step(parent, [node.action])
        elif node.index and node.parent.chance and not rules.num_outcomes and node.parent.index in known:
            known[node.index] = known[node.parent.index]
        return rules.render(known[node.index].states[0]) if node.index in known else None

    def name(node: Any) -> str | None:
        if node.parent.chance:
            return f"code {node.action - rules.num_actions}"
        return _move_name(rules, before(node), node.action)

    return outline(root, render, name)


def _move_name(rules: Rules, position: Positions | None, action: int) -> str | None:
    if position is None:
        return None
    return rules.move_name(position.states[0], action) if position.legal[0, action] else f"{action} (illegal)"


def _first_search(run: StoredRun, code: Any) -> Any:
    if isinstance(agent := load(run.path, code=code), Agent):
        position = Episodes(agent.rules, [[]], np.random.default_rng(0)).positions
        simulations = None if agent.config.model.learned else _SIMULATIONS
        return game_outline(agent, position, agent.analyse(position, simulations))
    start, frame = (np.zeros(1, int),) * 2, None
    with suppress(InputError), closing(agent.environments(render=not uses_opengl(agent.config.env))) as drawn:
        drawn.restart(*start)
        frame = drawn.render()
    with closing(agent.environments()) as environments:
        environments.restart(*start)
        result = agent.policy.search(agent.model, environments.observed, seed=0)

    def name(node: Any) -> str:
        if node.parent.chance:
            return f"code {int(np.ravel(node.action)[0]) - agent.network.distribution.outputs}"  # type: ignore[union-attr, operator]
        return np.array2string(environments.actions.decode(np.asarray(node.action)), precision=2)

    return outline(result.tree(0), lambda node: None if node.index else frame, name)


def _verdict(branch: dict[str, Any] | None) -> str | None:
    if not branch or not ("answer" in branch or branch["truncated"]):
        return None
    if branch.get("failure"):
        return f"the verifier failed: {branch['failure']}"
    answer = "cut off at max_tokens" if branch["truncated"] else f"answer: {branch['answer']}"
    return f"{'right' if branch['correct'] else 'wrong'}, {answer}" if "correct" in branch else answer


def _find_chosen_leaf(tree: Any, record: dict[str, Any]) -> Segment | None:
    """Return the leaf of the `StoredTree` whose response the run chose, or None if it had no response.

    The text is matched by similarity, because a stored response can lack special tokens that `tree.text` keeps.
    """
    if record["response"] is None:
        return None
    branches = {segment: tree.all_branches.get(segment.state, {}) for segment in tree.root.walk()}
    ends = [segment for segment, branch in branches.items() if "answer" in branch]
    finished = [segment for segment in ends if branches[segment]["finished"]]
    leaves = [segment for segment in finished or ends if branches[segment]["answer"] == record["answer"]]

    def compute_similarity(leaf: Segment) -> tuple[bool, float]:
        text = tree.text(leaf)
        return text == record["response"], SequenceMatcher(None, text, record["response"]).quick_ratio()

    return max(leaves, key=compute_similarity, default=None)


def _describe_choice(record: dict[str, Any]) -> str:
    if record["response"] is None:
        return "no response"
    verdict = {True: " (right)", False: " (wrong)", None: ""}[record["correct"]]
    answer = "a response without an answer" if record["answer"] is None else textwrap.shorten(record["answer"], 60)
    return f"chose {answer}{verdict}"


def _stored_trees(run: StoredRun, count: int) -> Iterator[tuple[str, Any]]:
    from lightsearch.reasoning.export import StoredTree, load_tokenizer
    from lightsearch.reasoning.records import Records
    from lightsearch.world_models.language.text import decode

    records, text = Records(run.path, run.policy or next(iter(run.config["search"]))), None
    for record in itertools.islice(records, count) if run.policy else deque(records, count):
        text = text or partial(decode, load_tokenizer(run.path, run.config))
        tree = StoredTree(record, run.config["system"], text)
        question = tree.messages[-1]["content"] + (f"\n\nReference: {record['reference']}" * bool(record["reference"]))
        notes = {end: _verdict(branch) for end, branch in tree.all_branches.items()} | {tree.root.state: question}
        if run.kind == "reasoning":
            tree.root.chosen = _find_chosen_leaf(tree, record)
        title = f"row {record['number']}, " + (
            f"at step {record['step']}" if "step" in record else _describe_choice(record)
        )
        yield title, outline(tree.root, note=lambda node: notes.get(node.state))  # noqa: B023


def trees_of(run: StoredRun, code: Any, count: int) -> Iterator[tuple[str, Any]]:
    """Titles and outlines. A language model's are its first `count`, or the last of its training."""
    if run.kind == "agent":
        yield "the first move", _first_search(run, code)
    else:
        yield from _stored_trees(run, count)
