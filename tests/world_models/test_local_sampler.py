"""The local back end, on tiny random models and on SmolLM2."""

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from language import (
    ARCHITECTURES,
    SMOL,
    byte_tokenizer,
    require_smol,
    save,
    separate_log_probabilities,
    tiny_model,
)

from lightsearch.errors import InputError, NotFiniteError
from lightsearch.mcts import Beam, Chains, EPTree, Point, Prompt
from lightsearch.mcts.sequences.sampler import Request
from lightsearch.world_models import LocalSampler, RewardModel
from lightsearch.world_models.language.drawing import Draft, choose
from lightsearch.world_models.language.inference import Twin
from lightsearch.world_models.language.shared import SharedCache, _Path
from lightsearch.world_models.language.slots import Slots
from lightsearch.world_models.language.text import Sampling

SHARING = ["llama", "qwen2", "qwen3", "gpt2", "opt", "mistral", "gemma3_text"]
QUESTIONS = ["What is one and one?", "What is two?", "Why?"]


def spelt(result):
    return [[leaf.tokens.tolist() for leaf in leaves] for leaves in result.leaves]


@pytest.mark.parametrize("in_place", [True, False], ids=["kernel", "gathered"])
@pytest.mark.parametrize("kind", SHARING)
def test_logits_from_the_shared_cache_equal_separate_passes(kind, in_place):
    model, rng = tiny_model(kind), np.random.default_rng(0)
    cache, sequences = SharedCache(Twin(model, None).network, 8, 2**20, in_place), [[5]]
    for _ in range(4):  # each round forks anywhere in the earlier ones, by no token, one or several
        forks = [sequences[index] for index in rng.integers(len(sequences), size=6)]
        new = [
            each[: rng.integers(len(each)) + 1] + rng.integers(1, 257, rng.choice([0, 1, 9])).tolist() for each in forks
        ]
        found = cache.logits([_Path(each, cache._slots.find(each), len(each)) for each in new])
        expected = torch.stack([model(torch.tensor([each])).logits[0, -1] for each in new])
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
        sequences += new


@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_every_architecture_gives_the_log_probabilities_of_separate_passes(kind):
    model = tiny_model(kind)
    model.generation_config.repetition_penalty = 5.0
    sampler = LocalSampler(model, byte_tokenizer(), max_tokens=12, temperature=0.7)
    assert sampler.shares_cache == (kind in SHARING)
    for leaves in EPTree(chains=2).search(sampler, QUESTIONS, seed=0).leaves:
        assert len(leaves) == 10
        for leaf in leaves:
            np.testing.assert_allclose(leaf.log_probabilities, separate_log_probabilities(model, leaf), atol=2e-4)
    assert model.config._attn_implementation == "eager"


def test_declared_window_that_masks_ignore_is_not_applied():
    sizes = {"hidden_size": 32, "ffn_dim": 48, "num_attention_heads": 4, "num_hidden_layers": 2, "head_dim": 8}
    config = transformers.MoshiConfig(vocab_size=257, sliding_window=9, initializer_range=0.2, **sizes)
    torch.manual_seed(0)
    model = transformers.MoshiForCausalLM(config).eval()
    sampler = LocalSampler(model, byte_tokenizer(), max_tokens=12)
    assert sampler.shares_cache
    for leaf in EPTree(chains=2).search(sampler, QUESTIONS[:1], seed=0).leaves[0]:
        np.testing.assert_allclose(leaf.log_probabilities, separate_log_probabilities(model, leaf), atol=2e-4)


def test_float32_linear_layers_run_on_packed_onednn_weights():
    """That path calls private operators of torch, and only speed would show its loss."""
    if not torch.backends.mkldnn.is_available():
        pytest.skip("this build of torch has no oneDNN")
    sampler = LocalSampler(tiny_model(), byte_tokenizer(), max_tokens=2)
    with torch.profiler.profile() as profile:
        Chains().search(sampler, QUESTIONS, seed=0)
    operator_names = {event.key for event in profile.key_averages()}
    assert "mkldnn::_linear_pointwise" in operator_names
    assert "aten::linear" not in operator_names


def test_no_prefix_is_computed_twice():
    sampler = LocalSampler(tiny_model(), byte_tokenizer(), max_tokens=30, temperature=1.0)
    result = EPTree().search(sampler, QUESTIONS, seed=0)
    paths = [(*leaf.prompt.tokens, *leaf.tokens[:-1]) for leaves in result.leaves for leaf in leaves]
    prefixes = {path[:end] for path in paths for end in range(1, len(path) + 1)}
    assert len(prefixes) <= sampler.computed_tokens <= len(prefixes) + 2 * len(paths)  # a fork refeeds its last token


def test_a_small_cache_or_batch_and_a_long_prompt_change_no_tree():
    model, questions = tiny_model(), [*QUESTIONS * 3, "long " * 300]

    def search(**limits):
        sampler = LocalSampler(model, byte_tokenizer(), max_tokens=40, **limits)
        return spelt(EPTree(chains=4, rounds=2).search(sampler, questions, seed=0)), sampler

    (roomy, _), (tight, sampler) = search(), search(cache_megabytes=1, batch=50)
    assert roomy == tight
    assert sum(layer.nbytes for layer in sampler._engine._pool.layers) <= 2**20
    assert sampler._engine._slots.used == 0
    with pytest.raises(InputError, match=r"prompt 2: .*raise cache_megabytes"):
        LocalSampler(tiny_model(head_dim=64), byte_tokenizer(), cache_megabytes=1, max_tokens=9).start(["a", "b" * 600])


def test_trees_that_outgrow_the_cache_compute_their_prefixes_again():
    model = tiny_model(head_dim=64)  # 512 tokens to a megabyte
    sampler = LocalSampler(model, byte_tokenizer(), max_tokens=100, cache_megabytes=1)
    for leaves in EPTree(chains=8, forks=1, branches=1).search(sampler, QUESTIONS[:2], seed=0).leaves:
        for leaf in leaves:
            np.testing.assert_allclose(leaf.log_probabilities, separate_log_probabilities(model, leaf), atol=2e-4)


@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=6), min_size=1, max_size=12), st.integers(1, 4))
def test_slots_hold_exactly_the_prefixes_that_are_kept(sequences, every):
    slots, kept = Slots(100), []
    for index, tokens in enumerate(sequences):
        slot = -1
        for token in tokens:
            slot, _ = slots.place(slot, token)
        kept += [tokens] if index % every == 0 else []
        slots.keep_only([np.array(slots.find(each)) for each in kept])
        places = {tuple(each[: end + 1]): slots.find(each)[end] for each in kept for end in range(len(each))}
        assert slots.used == len(places) == len(set(places.values()))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"temperature": 1}, [0.4, 0.3, 0.2, 0.1]),
        ({"temperature": 0.5}, [16 / 30, 9 / 30, 4 / 30, 1 / 30]),
        ({"temperature": 0}, [1, 0, 0, 0]),
        ({"temperature": 1, "top_k": 3}, [4 / 9, 3 / 9, 2 / 9, 0]),
        ({"temperature": 1, "top_p": 0.6}, [4 / 7, 3 / 7, 0, 0]),
        ({"temperature": 1, "top_p": 0.01}, [1, 0, 0, 0]),
        ({"temperature": 1, "min_p": 0.6}, [4 / 7, 3 / 7, 0, 0]),
        ({"temperature": 0.5, "min_p": 0.6}, [1, 0, 0, 0]),
        ({"temperature": 1, "top_p": 0.6, "min_p": 0.7}, [4 / 7, 3 / 7, 0, 0]),
    ],
)
def test_tokens_follow_the_distribution_and_carry_the_raw_log_probability(settings, expected):
    places, logits = [700, 3, 255, 256], torch.full((4000, 701), -torch.inf)
    logits[:, places] = torch.tensor([0.4, 0.3, 0.2, 0.1]).log()
    drafts = [Draft(Request(Point.root(Prompt(None, 1)), 1, (), seed)) for seed in range(4000)]
    tokens, values = choose(logits + 7, drafts, Sampling(**settings))
    assert np.bincount(tokens[:, 0], minlength=701)[places] / 4000 == pytest.approx(expected, abs=0.025)
    torch.testing.assert_close(values, logits.gather(1, tokens))


def test_a_branch_ends_with_the_token_that_completes_a_stop_text():
    sampler = LocalSampler(tiny_model(), byte_tokenizer(), max_tokens=30, temperature=0)
    roots = sampler.start(["Why?"])
    whole = sampler.extend(roots, 30).tokens[0]
    at = next(index for index in range(2, 29) if sampler.decode(whole[index : index + 2]).isascii())
    step = sampler.extend(roots, 30, sampler.decode(whole[at : at + 2]))
    assert step.tokens[0].tolist() == whole[: at + 2].tolist()
    assert not step.finished[0] and not step.truncated[0]


def test_stop_sequence_finishes_response_across_a_fork():
    unstopped = LocalSampler(tiny_model(), byte_tokenizer(), max_tokens=30, temperature=0)
    tokens = unstopped.extend(unstopped.start(["Why?"]), 30).tokens[0]
    index = next(index for index in range(2, 29) if unstopped.decode(tokens[index : index + 2]).isascii())
    stop = (unstopped.decode(tokens[index : index + 2]), "Why")
    sampler = LocalSampler(tiny_model(), byte_tokenizer(), max_tokens=30, temperature=0, stop=stop)
    first_branch = sampler.extend(sampler.start(["Why?"]), index + 1)
    second_branch = sampler.extend(first_branch.nodes, 20)
    assert not first_branch.finished[0]
    assert second_branch.finished[0]
    assert second_branch.nodes[0].tokens.tolist() == tokens[: index + 2].tolist()


def test_special_tokens_in_a_question_stay_text_and_the_system_prompt_is_a_setting():
    for tokenizer, text, specials in [
        (byte_tokenizer(), "s:Hi<end>u:a<end>b<end>a:", 2),
        (byte_tokenizer(chat=False), "Hi\n\na<end>b\n\n", 0),
    ]:
        tokens = LocalSampler(tiny_model(), tokenizer, system="Hi").start(["a<end>b"])[0].prompt.tokens
        assert (tokenizer.decode(tokens), (tokens == 0).sum()) == (text, specials)


def test_a_response_stays_within_the_context_and_a_longer_prompt_is_refused_by_number():
    sampler = LocalSampler(tiny_model("gpt2", n_positions=64), byte_tokenizer())
    assert max(leaf.depth for leaf in Chains().search(sampler, ["x" * 30], seed=0).leaves[0]) == 64 - 35
    with pytest.raises(InputError, match="prompt 2: its 105 tokens"):
        sampler.start(["x", "x" * 100])


def test_a_sampler_follows_an_optimisers_step_and_survives_an_interruption():
    model = tiny_model()
    sampler = LocalSampler(model, byte_tokenizer(), max_tokens=8)
    sampler.extend(sampler.start(QUESTIONS), 4)
    model(torch.tensor([[1, 2]])).logits.sum().backward()
    torch.optim.AdamW(model.parameters(), 0.1, fused=True).step()
    sampler.start([])

    def interrupt(*_):
        hook.remove()
        raise KeyboardInterrupt

    hook = sampler._engine._network.model.layers[1].register_forward_pre_hook(interrupt)
    with pytest.raises(KeyboardInterrupt):
        Chains().search(sampler, QUESTIONS, seed=0)
    leaf = Chains().search(sampler, QUESTIONS, seed=0).best[0]
    np.testing.assert_allclose(leaf.log_probabilities, separate_log_probabilities(model, leaf), atol=2e-4)


def test_nan_logits_stop_the_search():
    model = tiny_model()
    with torch.no_grad():
        model.model.embed_tokens.weight[byte_tokenizer().encode("?")] = torch.nan
    with pytest.raises(NotFiniteError):
        Chains().search(LocalSampler(model, byte_tokenizer(), top_p=0.9), QUESTIONS, seed=0)


@pytest.mark.parametrize(
    ("head", "labels", "padding"), [("Sequence", 1, None), ("Sequence", 1, 7), ("Sequence", 2, 7), ("Token", 2, 7)]
)
def test_a_reward_model_scores_each_step_as_it_would_alone(tmp_path, head, labels, padding):
    judge = tiny_model(head=f"AutoModelFor{head}Classification", num_labels=labels, pad_token_id=padding)
    sampler = LocalSampler(tiny_model(), byte_tokenizer(), max_tokens=12)
    scorer = RewardModel(sampler, save(tmp_path, judge), precision="float32")
    result = Beam(step_tokens=4).search(sampler, ["Why?"], seed=0, scorer=scorer)
    scored = [node for node in result.tree(0).walk() if not np.isnan(node.raw_value)]
    assert {node.state.depth for node in scored} >= {4, 8, 12}
    for node in scored:
        ids = sampler.tokenizer.encode(f"u:Why?<end>a:{sampler.decode(node.state.tokens)}<end>")
        logits = judge(torch.tensor([ids])).logits.reshape(-1, labels)[-1]
        assert node.raw_value == pytest.approx(
            (logits.sigmoid() if labels == 1 else logits.softmax(0))[-1].item(), abs=1e-4
        )


def test_a_model_without_a_reward_head_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"no weights for score\.weight"):
        RewardModel(LocalSampler(tiny_model(), byte_tokenizer()), save(tmp_path, tiny_model()))


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("bfloat16", 0.1)])
def test_smollm2_answers_through_the_shared_cache(precision, tolerance):
    require_smol()
    sampler = LocalSampler(SMOL, device="cpu", precision=precision, max_tokens=24)
    result = EPTree(chains=2, forks=1).search(sampler, ["What is the capital of France?"], seed=0)
    assert sampler.shares_cache
    assert "Paris" in sampler.decode(result.best[0].tokens)
    for leaf in result.leaves[0][-2:]:
        assert np.abs(leaf.log_probabilities - separate_log_probabilities(sampler.model, leaf)).mean() < tolerance
