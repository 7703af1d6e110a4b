"""Policies over sequences: their budgets, their papers' rules, and the two adapters."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from language import END, Dice, ShareOfThrees

from lightsearch.errors import InputError, NotFiniteError
from lightsearch.mcts import (
    PUCT,
    Beam,
    BestFirst,
    Chains,
    EPTree,
    Frontier,
    Gumbel,
    ModelSampler,
    Node,
    Point,
    Prediction,
    Prompt,
    SequencePolicy,
    StepModel,
    StepSearch,
    tree_advantages,
)
from lightsearch.mcts.sequences.frontier import Block
from lightsearch.mcts.sequences.segments import cut_at_forks

POLICIES = [
    Chains(),
    EPTree(),
    EPTree(random=True, rounds=2),
    Frontier(),
    Beam(),
    BestFirst(),
    StepSearch(),
    StepSearch(policy=Gumbel(12), rollouts=False),
]


def spelt(result, root):
    return [leaf.tokens.tolist() for leaf in result.leaves[root]]


@given(st.sampled_from(POLICIES), st.integers(0, 600), st.integers(1, 50), st.integers(0, 2**40))
def test_every_policy_spends_its_budget_exactly(policy, budget, limit, seed):
    dice = Dice(limit)
    result = policy.search(dice, [0, 1], seed=seed, simulations=[budget, 2 * budget])
    assert result.tokens.tolist() == [budget, 2 * budget]
    assert dice.drawn == 3 * budget
    assert sum(len(segment.action) for segment in result.tree(0).walk() if segment.parent) == budget
    for leaf in result.leaves[0]:
        assert leaf.depth <= limit
        assert END not in leaf.tokens[:-1]
        assert (leaf.finished, leaf.truncated) == (leaf.tokens[-1] == END, leaf.tokens[-1] != END)


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("responses", [1, 2, 5])
def test_a_budget_that_covers_a_response_gives_one(policy, responses):
    never_ends = Dice(40, (0, 0.3, 0.4, 0.3))
    assert all(policy.search(never_ends, range(10), seed=0, simulations=40 * responses).best)


def test_chains_waste_little_of_their_budget():
    result = Chains(tokens=1000).search(Dice(400), range(30), seed=0)
    assert np.mean([sum(leaf.depth for leaf in leaves) for leaves in result.leaves]) > 970


@pytest.mark.parametrize("policy", POLICIES)
def test_a_tree_does_not_depend_on_its_batch_and_is_batched_with_the_others(policy):
    dice = Dice()
    together = policy.search(dice, range(5), seed=[3, 4, 5, 6, 7], simulations=300)
    assert spelt(together, 2) == spelt(policy.search(Dice(), [2], seed=[5], simulations=300), 0) != spelt(together, 1)
    assert {node.prompt.observation for node in dice.calls[0]} == set(range(5))


@pytest.mark.parametrize("policy", POLICIES)
def test_the_view_is_that_of_the_game_policies(policy):
    result = policy.search(Dice(), [0], seed=1, simulations=400)
    root = result.tree(0)
    for name in (name for name in dir(Node) if not name.startswith("_")):
        getattr(root.children[0], name)
    assert root.visits == len(result.leaves[0]) == sum(node.terminal for node in root.walk()) == result.visits.sum()
    assert root.value == pytest.approx(result.value[0])
    assert np.concatenate(root.principal_line()).tolist() in spelt(result, 0)
    assert result.policy.sum() == pytest.approx(1)
    assert result.action[0] == result.best[0].tokens[0]


@given(st.integers(1, 4), st.integers(0, 3), st.integers(0, 3), st.integers(0, 3), st.integers(0, 99))
def test_eptree_has_the_papers_number_of_leaves(m, n, rounds, t, seed):
    dice = Dice()
    result = EPTree(chains=m, forks=n, rounds=rounds, branches=t).search(dice, [0], seed=seed)
    assert len(result.leaves[0]) == m * (1 + n * rounds * t)
    assert len(dice.calls) <= rounds + 1


def test_eptree_forks_before_the_most_surprising_tokens_but_not_in_the_tail():
    dice = Dice(100, (0, 0.5, 0.45, 0.05))
    EPTree(chains=3, forks=2, tail=0.5).search(dice, [0], seed=0)
    assert len(dice.calls[1]) == 12
    for fork in dice.calls[1]:
        assert 0 < fork.offset < 50
        assert fork.sequence.log_probabilities[fork.offset] <= np.sort(fork.sequence.log_probabilities[1:50])[1]
    EPTree(chains=3, random=True).search(dice, [0], seed=0)
    assert any(fork.sequence.tokens[fork.offset] != 3 for fork in dice.calls[3])


def test_eptree_still_forks_on_a_budget_too_small_for_its_chains():
    result = EPTree(tokens=120).search(Dice(40, (0, 0.3, 0.4, 0.3)), range(5), seed=0)
    assert all(any(leaf.sequence.start for leaf in leaves) for leaves in result.leaves)


def forked(scores):
    """The root has X, with two leaves, and the leaf Y."""
    root = Point.root(Prompt(None, 9))
    first = root.followed_by([2, 2, END], [0] * 3, True)
    ends = [first, Point(first.sequence, 1).followed_by([END], [0], True), root.followed_by([END], [0], True)]
    return cut_at_forks(root, ends, dict(zip(ends, scores, strict=True)))


def test_treerl_credit_matches_the_worked_example():
    assert list(tree_advantages(forked([1, 0, 0])).values()) == pytest.approx(
        [0.2357, 1.1667, -0.8333, -0.6667], abs=1e-4
    )
    assert set(tree_advantages(forked([0.1] * 3)).values()) == {0}


def test_frontier_backup_matches_the_worked_example():
    def descend(block, count):
        return descend(Block(None, block), count - 1) if count else block

    wrong = descend(Block(None), 3)
    wrong.back_up(-1)
    assert [block.q for block in wrong.path()] == [-0.25, -0.5, -0.75, -1]
    descend(wrong.path()[1], 2).back_up(1)
    assert [block.q for block in wrong.path()] == [0.25, 0.5, -0.75, -1]
    wrong.back_up(-1)
    assert [(block.q, block.count) for block in wrong.path()] == [(0.25, 4), (0.5, 4), (-1.5, 3), (-2, 3)]
    descend(root := Block(None), 30).back_up(1)
    assert root.q == 0.1


class EvenLength:
    uses_reference, threshold = True, 1

    def score(self, nodes):
        return [node.depth % 2 == 0 for node in nodes]


@pytest.mark.parametrize("seed", range(5))
def test_frontier_records_the_most_confident_correct_leaf_or_else_the_most_confident_mistake(seed):
    result = Frontier(block=6).search(Dice(), [0], seed=seed, scorer=EvenLength())
    assert result.uses_reference
    assert len(result.passes[0][0]) == 8
    for block in result.passes[0][0]:
        siblings = [leaf for leaf in result.leaves[0] if leaf.sequence.parent == block.parent.end]
        correct = [leaf for leaf in siblings if leaf.finished and leaf.depth % 2 == 0]
        assert block.end.surprisal == min(leaf.surprisal for leaf in correct or siblings)
        assert block.q == (1 if correct else -1)


def test_frontier_score_weighs_the_parent_the_entropy_and_the_depth():
    root = Point.root(Prompt(None, 9))
    block = Block(root.followed_by([2, 2], [-1, -3], False), Block(root, q=1.5, count=3), (0, 0, 0, 0))
    assert Frontier().priority(block, 64) == pytest.approx(0.4 * np.tanh(0.5) + 0.01 * 0.25)
    assert Frontier(entropy=0.4).priority(block, 64) - Frontier().priority(block, 64) == pytest.approx(0.8)


def test_best_first_expands_the_best_length_normalised_node():
    dice = Dice(200, (0, 0.5, 0.3, 0.2))
    result = BestFirst(expansions=12, width=3).search(dice, [0], seed=0)
    steps = {segment.state: len(list(_ancestors(segment))) for segment in result.tree(0).walk()}
    expanded = [call[0] for call in dice.calls]
    for index, node in enumerate(expanded[1:], 1):
        seen = {point.tokens.tobytes() for point in expanded[:index]}
        rivals = [p for p in steps if p.sequence.parent in expanded[:index] and p.tokens.tobytes() not in seen]
        best = max(point.log_probability / steps[point] ** 0.5 for point in rivals)
        assert node.log_probability / steps[node] ** 0.5 == pytest.approx(best)


def _ancestors(segment):
    while segment := segment.parent:
        yield segment


@pytest.mark.parametrize("policy", [Beam(), StepSearch(policy=PUCT(200)), StepSearch(policy=Gumbel(200, considered=2))])
def test_a_step_scorer_guides_search_to_better_responses_than_sampling(policy):
    def mean_best(policy):
        result = policy.search(Dice(30, (0, 0.3, 0.5, 0.2)), range(40), seed=0, simulations=500, scorer=ShareOfThrees())
        return np.mean([scores.max() for scores in result.scores])

    assert mean_best(policy) > mean_best(Chains()) + 0.02


@pytest.mark.parametrize("policy", [PUCT(60), Gumbel(60)])
def test_game_policies_pick_the_best_sampled_step(policy):
    model = StepModel(Dice(4, (0, 0, 0.5, 0.5)), ShareOfThrees(), width=3)
    result = policy.search(model, range(8), seed=0)
    for root in range(8):
        scores = {child.action: child.state[0].value for child in result.tree(root).children}
        assert scores[result.action[root]] == max(scores.values())
    state, _ = model.start([0], np.array([0]))
    assert model.step(state, np.array([1]))[0][0] is model.step(state, np.array([1]))[0][0]


class Lock:
    """Pays 1 for the code 2, 0, 1, 2. Action 3 is illegal. The state is a dict, as any model's may be."""

    def __init__(self, discount=1.0):
        self.discount, self.steps = discount, []

    def start(self, observations):
        return self._predict(np.zeros(len(observations), int), np.zeros(len(observations), int))

    def step(self, state, actions):
        self.steps += zip(state["typed"], state["length"], actions, strict=True)
        return self._predict(state["typed"] * 10 + actions, state["length"] + 1)

    def _predict(self, typed, length):
        legal, discount = np.tile([1, 1, 1, 0], (len(typed), 1)), (length < 4) * self.discount
        prediction = Prediction(np.zeros(legal.shape), 0.0 * typed, 1.0 * (typed == 2012), discount, legal)
        return {"typed": typed, "length": length}, prediction


@pytest.mark.parametrize("policy", [Frontier(block=1), EPTree(), Chains(), Beam(step_tokens=1)])
def test_sequence_policies_solve_a_puzzle_and_step_no_state_twice(policy):
    lock = Lock(0.5)
    result = policy.search(lock, [0], seed=0, simulations=3000)
    assert result.best[0].tokens.tolist() == [2, 0, 1, 2]
    assert (result.action[0], result.scores[0].max()) == (2, 0.125)
    assert 3 not in itertools.chain(*spelt(result, 0))
    assert len(lock.steps) == len(set(lock.steps))


def test_misuse_gets_a_message():
    class NotAsync(SequencePolicy):
        def grow(self, tree):
            tree.extend([tree.root])

    class PastTheEnd(SequencePolicy):
        async def grow(self, tree):
            await tree.extend(await tree.extend([tree.root]))

    class Broken(ShareOfThrees):
        def score(self, nodes):
            return [np.nan] * len(nodes)

    for search, message in [
        (lambda: NotAsync().search(Dice(), [0], seed=0), "async def"),
        (lambda: PastTheEnd().search(Dice(), [0], seed=0), "has ended"),
        (lambda: Chains().search(ModelSampler(Lock(-1)), [0], seed=0), "one player"),
        (lambda: Chains().search(object(), [0], seed=0), "neither"),
        (lambda: Chains().search(Dice(), [0], seed=0, simulations=-1), "negative"),
        (lambda: Beam(stop=""), "stop"),
        (lambda: EPTree(chains=0), "chains"),
    ]:
        with pytest.raises(InputError, match=message):
            search()
    with pytest.raises(NotFiniteError):
        Beam().search(Dice(), [0], seed=0, scorer=Broken())
