"""A tree's outline marks the move that was chosen, and has one value for each node."""

import pytest
from language import byte_tokenizer, tiny_model

from lightsearch.games import make_rules
from lightsearch.mcts import PUCT, EPTree, Gumbel
from lightsearch.mcts.explorer import outline as outline_module
from lightsearch.mcts.explorer.outline import outline
from lightsearch.world_models import LocalSampler, rollout_model


def search_game(policy, name="connect_four", moves=(), root_count=1):
    rules = make_rules(name)
    return policy.search(rollout_model(rules), rules.replay([list(moves)] * root_count), seed=0)


def test_principal_line_starts_with_an_overriding_choice(monkeypatch):
    root = search_game(PUCT(300)).tree(0)
    child = min(root.children, key=lambda child: child.visits)
    monkeypatch.setattr(outline_module, "MOST_NODES", 6)
    tree = outline(root.with_choice(child.action))
    assert tree["nodes"][tree["line"][0]].items() >= {"name": str(child.action), "tags": ["chosen"]}.items()


def test_principal_line_is_empty_if_the_chosen_move_was_not_visited():
    root = search_game(PUCT(1)).tree(0)
    assert root.with_choice((root.children[0].action + 1) % 7).principal_line() == []


def test_values_belong_to_the_player_who_moves():
    tree = outline(search_game(PUCT(200), "tic_tac_toe", [0, 3, 1, 4]).tree(0))
    winning_move = tree["nodes"][tree["line"][0]]
    assert tree["nodes"][0]["value"] == winning_move["value"] == winning_move["raw"] == 1


@pytest.mark.parametrize("policy", [Gumbel(16, noise=1), PUCT(30, temperature=1), PUCT(60)])
def test_principal_line_starts_with_the_action_of_the_search(policy):
    result = search_game(policy, "tic_tac_toe", [0, 4], root_count=40)
    assert [result.tree(root).principal_line()[0] for root in range(40)] == result.action.tolist()


def test_principal_line_of_sequences_ends_on_the_best_leaf():
    sampler = LocalSampler(tiny_model(), byte_tokenizer(), max_tokens=20, temperature=1)
    result = EPTree(chains=3).search(sampler, ["Why?"] * 4, seed=0)
    assert [result.tree(root).principal_nodes()[-1].state for root in range(4)] == result.best
