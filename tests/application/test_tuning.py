"""Training language models: gradients, credit rules, the curriculum, runs and exports."""

import importlib.util
import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from language import ARCHITECTURES, Dice, byte_tokenizer, digits_model, save, tiny_model
from shared_data import ROOT
from transformers import AutoModelForCausalLM, AutoTokenizer

import lightsearch
from lightsearch.config.code import Code
from lightsearch.errors import InputError, NotFiniteError
from lightsearch.games import Problem, Verdict, make_verifier
from lightsearch.mcts import Chains, EPTree, Forest, Frontier, Point, Prompt, Tree
from lightsearch.mcts.sequences.frontier import Block
from lightsearch.runs import checkpoint
from lightsearch.tuning.collection import Collector
from lightsearch.tuning.config import HardSet, Loss, TuningConfig, TuningLearner
from lightsearch.tuning.credit import GRPO, TreeGRPO, TreeRL
from lightsearch.tuning.curriculum import Curriculum
from lightsearch.tuning.held_out import split_task
from lightsearch.tuning.learner import PolicyLearner, weighted_paths
from lightsearch.world_models import LocalSampler
from lightsearch.world_models.language.packed_model import PackedModel
from lightsearch.world_models.language.packing import WeightedPath, packs

ROWS = [{"question": f"Question {number}?", "answer": 2} for number in range(40)]


def trees_of(model, temperature=1.0):
    sampler = LocalSampler(model, byte_tokenizer(), max_tokens=9, temperature=temperature)
    return [leaf for leaves in EPTree(chains=2).search(sampler, ["Why?", "Why not?"], seed=0).leaves for leaf in leaves]


def path_values(model, leaf, temperature):
    ids = torch.tensor([*leaf.prompt.tokens, *leaf.tokens])
    table = (model(ids[None]).logits[0, :-1] / temperature).log_softmax(1)
    return table.gather(1, ids[1:, None])[-leaf.depth :, 0]


@pytest.mark.parametrize(
    ("kind", "average", "most_tokens"),
    [*((kind, "token", 999) for kind in ARCHITECTURES), ("llama", "sequence", 999), ("mistral", "token", 30)],
)
def test_packed_gradients_equal_those_of_the_textbook_loss_on_each_path(kind, average, most_tokens):
    model, old, rng = tiny_model(kind), tiny_model(kind, initializer_range=0.19), np.random.default_rng(0)
    advantages = {leaf: rng.normal(size=leaf.depth) for leaf in trees_of(model)}  # a shared token gets both signs
    loss, per_path, clipped = Loss(0.1, 0.15, 1.3, average, kl=0.3), [], 0
    for leaf, values in advantages.items():
        new, before = path_values(model, leaf, 0.7), path_values(old, leaf, 0.7).detach()
        ratio, advantage = (new - before).exp(), torch.tensor(values)
        terms = -torch.minimum(ratio * advantage, ratio.clamp(0.9, 1.15) * advantage)
        terms = torch.where(advantage < 0, torch.minimum(terms, -1.3 * advantage), terms)
        clipped += (terms != -ratio * advantage).sum()
        per_path.append(terms + 0.3 * ((before - new).exp() - (before - new) - 1))
    (torch.cat(per_path) if average == "token" else torch.stack([each.mean() for each in per_path])).mean().backward()
    expected = [weight.grad for weight in model.parameters()]
    model.zero_grad()

    packed, earlier = (PackedModel(each, 0.7, False, most_tokens) for each in (model, old))
    parts = packed.packs(weighted_paths(advantages, loss))
    learner = PolicyLearner(packed, TuningLearner(), loss, earlier.log_probabilities)
    learner.accumulate(parts, list(map(earlier.log_probabilities, parts)))
    assert clipped and (len(parts) > 2) == (most_tokens == 30)
    assert packed.shares == (kind not in ("gemma2", "bloom", "mamba", "lfm2"))
    for weight, gradient in zip(model.parameters(), expected, strict=True):
        torch.testing.assert_close(weight.grad, gradient, atol=1e-5, rtol=1e-3)


@given(st.lists(st.lists(st.integers(0, 2), min_size=2, max_size=7), min_size=1, max_size=10), st.integers(1, 70))
def test_a_pack_holds_each_prefix_once_and_no_weight_is_lost(sequences, most):
    paths = [WeightedPath(np.array(each), np.ones((1, len(each) - 1))) for each in sequences]
    parts, found = list(packs(paths, most)), []
    for pack in parts:
        prefixes = [
            tuple(pack.tokens[pack.paths[owner][: depth + 1]])
            for owner, depth in zip(pack.owners, pack.depths, strict=True)
        ]
        assert len(set(prefixes)) == len(prefixes) and (len(prefixes) <= most or len(pack.paths) == 1)
        for source, target, weight in zip(pack.sources, pack.targets, pack.weights[0], strict=True):
            found += [(*prefixes[source], target)] * int(weight)
    assert sorted(found) == sorted(tuple(each[:end]) for each in sequences for end in range(2, len(each) + 1))


def test_rescoring_samples_with_unchanged_weights_gives_ratios_of_one():
    model = tiny_model()
    leaves, packed = trees_of(model, 0.7), PackedModel(model, 0.7, False, 40)
    for leaf in leaves:
        (pack,) = packed.packs(weighted_paths({leaf: np.ones(leaf.depth)}, Loss()))
        torch.testing.assert_close(packed.log_probabilities(pack), path_values(model, leaf, 0.7), atol=1e-4, rtol=0)
    learner = PolicyLearner(packed, TuningLearner(learning_rate=0), Loss(1e-4, 1e-4))
    learner.learn([{leaf: np.full(leaf.depth, sign) for leaf in leaves} for sign in (1, 1, -1)])
    assert learner.metrics() | {"gradient_norm": 0} == pytest.approx(
        {"clipped_share": 0, "loss": -1 / 3, "gradient_norm": 0, "updates": 3}, abs=1e-4
    )


def grown(policy, seed=0, **options):
    forest = Forest(Dice(), **options)
    return next(policy.stream(forest, [0], seed=seed))


@given(
    st.sampled_from([TreeRL(), GRPO(), GRPO(normalise=False)]),
    st.sampled_from([0.1, 1 / 3, 1.0, 1e5 / 7]),
    st.integers(0, 99),
)
def test_equal_rewards_give_exactly_zero_advantages(credit, reward, seed):
    tree = grown(EPTree(chains=7), seed)
    advantages = credit(tree, dict.fromkeys(tree.leaves, Verdict(None, reward, False)))
    assert len(advantages) == 35 and not np.concatenate(list(advantages.values())).any()


def test_the_credit_rules_match_worked_examples():
    right, wrong = Verdict("", 1, True), Verdict("", 0, False)
    tree = Tree(0, root := Point.root(Prompt(None, 8)), None, 0, None)
    first = root.followed_by([2, 2, 0], [0] * 3, True)
    tree.ends = [first, Point(first.sequence, 1).followed_by([0], [0], True), root.followed_by([2] * 7, [0] * 7, True)]
    verdicts = dict(zip(tree.ends, [right, wrong, wrong], strict=True))
    found = TreeRL()(tree, verdicts)
    expected = [0.2357, 1.1667, 1.1667, 0.2357, -0.8333, *[-0.6667] * 7]
    assert np.concatenate([found[leaf] for leaf in tree.ends]) == pytest.approx(expected, abs=1e-4)
    assert [each[0] for each in GRPO()(tree, verdicts).values()] == pytest.approx([1.1547, -0.5774, -0.5774], abs=1e-4)
    assert [each[0] for each in GRPO(False, 0.25)(tree, verdicts).values()] == pytest.approx([5 / 6, -1 / 6, -2 / 3])
    assert [each[0] for each in TreeGRPO()(tree, verdicts).values()] == pytest.approx([1.5, -0.5, -1])

    stem = Block(root.followed_by([2, 2], [0, 0], False), Block(root))
    good, bad = (Block(stem.end.followed_by([0], [0], True), stem) for _ in range(2))
    bad.back_up(-1)
    good.back_up(1)
    tree.passes = [[bad, good]]
    found, inner = TreeGRPO()(tree, {good.end: right, bad.end: wrong, first: right}), math.tanh(2 / 3)
    assert [each.tolist() for each in found.values()] == [pytest.approx([inner, inner, end]) for end in (-1, 1)]


class CountingFrontier(Frontier):
    searched = []  # noqa: RUF012

    async def grow(self, tree):
        self.searched.append(tree.root.prompt.observation.number)
        return await super().grow(tree)


def test_rounds_drop_easy_problems_and_a_cached_one_is_not_searched():
    problems = [Problem("?", row={"number": number}, number=number) for number in range(12)]

    def reward(response, row):  # 0 to 3 are always solved, 4 to 7 seldom, and the rest never
        return row["number"] < 4 or (row["number"] < 8 and len(response) % 40 == 7)

    config, dice = TuningConfig(hard_set=HardSet(samples=4), learner=TuningLearner(problems=12)), Dice()
    policy = CountingFrontier(block=4)
    curriculum = Curriculum(config, problems, Collector(dice, make_verifier(reward)), policy, TreeGRPO())
    for _ in range(8):
        cached, policy.searched[:] = {key: list(each) for key, each in curriculum.solutions.items()}, []
        groups = {group.tree.root.prompt.observation.number: group for group in curriculum.collect()[0]}
        assert {8, 9, 10, 11} <= groups.keys() <= set(range(4, 12))
        assert sorted(policy.searched) == sorted(groups.keys() - cached.keys())
        for number in groups.keys() & cached.keys():
            spelt = [leaf.tokens.tolist() for leaf in groups[number].advantages]
            assert len(spelt) == 8 and all(solution in spelt for solution in cached[number])
    assert curriculum.round == 8 and curriculum.cache_hits > 3 and curriculum.solutions.keys() <= {4, 5, 6, 7}
    assert curriculum.tokens == dice.drawn


def test_resampling_replaces_groups_whose_rewards_are_alike():
    problems = [Problem("?", row={"easy": number % 2}) for number in range(100)]
    verifier = make_verifier(lambda response, row: row["easy"] or len(response) % 2)
    config = TuningConfig(learner=TuningLearner(problems=6, resample=20))
    drawn, used = Curriculum(config, problems, Collector(Dice(400), verifier), Chains(), GRPO()).collect()
    assert len(drawn) > len(used) == 6 and not any(group.tree.root.prompt.observation.row["easy"] for group in used)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    network, tokenizer = digits_model(learns=True)
    return save(tmp_path_factory.mktemp("model"), network, tokenizer)


@pytest.fixture
def train(model):
    Path("rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in ROWS))

    def run(**settings):
        usual = {"model": model, "task": "rows.jsonl", "max_tokens": 8, "precision": "float32", "quiet": True}
        usual |= {"budget.steps": 3, "learner.learning_rate": 3e-3, "held_out.temperature": 1, "threads": 1}
        return lightsearch.train(**usual | settings)

    return run


@pytest.mark.parametrize(
    "settings",
    [
        {"algo": "treerl"},
        {"algo": "deepsearch", "search.block": 2, "hard_set.share": 1},
        {"algo": "grpo", "learner.resample": 1, "learner.updates": 2, "precision": "bfloat16"},
        {
            "algo": "grpo",
            "learner.lora_rank": 4,
            "learner.checkpointing": True,
            "loss.kl": 0.01,
            "learner.learning_rate": 1e-2,
        },
    ],
    ids=["treerl", "deepsearch", "dapo", "lora"],
)
def test_each_method_learns_and_leaves_a_model_that_others_load(train, cli, settings):
    run = train(**settings, **{"budget.steps": 25, "out": "out"})
    assert run.accuracy_before <= 0.5 and run.accuracy_after >= run.accuracy_before + 0.5
    names = {name for row in run.metrics for name in row}
    assert names >= {"held_out_accuracy", "entropy", "kl", "length", "clipped_share", "tokens", "cache_hits"}
    assert run.metrics[-1]["kl"] > 0.1
    tokenizer, network = AutoTokenizer.from_pretrained("out/model"), AutoModelForCausalLM.from_pretrained("out/model")
    assert network(torch.tensor([tokenizer.encode("u:New?<end>a:")])).logits[0, -1].argmax() == tokenizer.encode("2")[0]
    assert Path("out/model/adapter_config.json").exists() == ("learner.lora_rank" in settings)
    Path("rows.jsonl").unlink()  # the held-out rows are the run's own
    status, output, _ = cli("eval", "out", "temperature=0", "--json")
    assert (status, json.loads(output)["mean_return"], json.loads(output)["episodes"]) == (0, 1, 8)
    assert lightsearch.reason(model="out", task=ROWS[:2], max_tokens=8, quiet=True).results["chains"]["accuracy"] == 1


@pytest.mark.parametrize(
    "settings",
    [
        {"algo": "deepsearch", "learner.problems": 16, "learner.learning_rate": 1e-4, "hard_set.share": 0.5},
        {"algo": "treerl", "learner.lora_rank": 2, "loss.kl": 0.1, "keep_trees": 0.3},
    ],
    ids=["deepsearch", "lora"],
)
def test_a_resumed_run_equals_an_unbroken_one(train, cli, settings):
    train(**settings, **{"budget.steps": 6, "out": "whole"})
    train(**settings, out="halves")
    with next(Path("halves/trees").iterdir()).open("ab") as file:
        file.write(b'{"from a step after the checkpoint"}\n')
    status, output, _ = cli("resume", "halves", "budget.steps=6", "--json")
    whole, halves = (checkpoint.load(Path(out, "checkpoint.pt")) for out in ("whole", "halves"))
    assert status == 0 and json.loads(output)["accuracy_before"] == whole["before"]["accuracy"]
    assert whole["curriculum"] == halves["curriculum"]
    assert settings["algo"] == "treerl" or (whole["curriculum"]["cache_hits"] and whole["curriculum"]["solutions"])
    torch.testing.assert_close(whole["learner"]["weights"], halves["learner"]["weights"], atol=0, rtol=0)
    torch.testing.assert_close(whole["learner"]["optimiser"]["state"], halves["learner"]["optimiser"]["state"])
    assert len({next(Path(out, "trees").iterdir()).read_bytes() for out in ("whole", "halves")}) == 1


def test_checkpointed_layers_give_the_same_weights_and_start_no_dropout(train):
    model = save(Path("opt"), tiny_model("opt", dropout=0.5))
    settings = {"algo": "grpo", "model": model, "verifier": lambda response, row: len(response), "max_tokens": 200}
    runs = [train(**settings, **{"learner.checkpointing": on}) for on in (False, True)]
    torch.testing.assert_close(*(checkpoint.load(run.path / "checkpoint.pt")["learner"]["weights"] for run in runs))


def test_no_held_out_prompt_is_trained_on(train):
    seen = []

    def reward(response, row):
        seen.append(row["question"])
        return len(response) % 2

    run = train(algo="grpo", task=ROWS * 2, verifier=reward, **{"budget.steps": 12})
    trained = {json.loads(line)["prompt"] for line in (run.path / "trees/chains.jsonl").read_text().splitlines()}
    held_out = set(seen) - trained
    assert run.before["problems"] == 16 and len(held_out) >= 8 and len(trained) + len(held_out) == 40
    assert set(seen[:8]) <= held_out


@pytest.mark.parametrize("task", ["countdown", "game24"])
def test_no_held_out_puzzle_is_trained_on_in_another_order(task):
    tasks = split_task(TuningConfig(task=task, limit=400), Code())
    trained, held_out = ({(*sorted(p.row["numbers"]), p.row["target"]) for p in each.problems} for each in tasks)
    assert trained and held_out and not trained & held_out


def test_every_measurement_and_failure_is_in_the_metrics(train):
    run = train(algo="grpo", verifier=lambda response, row: 1 / (response != "1"), **{"held_out.every": 1})
    assert [row["steps"] for row in run.metrics if "held_out_accuracy" in row] == [0, 1, 2, 3]
    assert run.metrics[-1]["verifier_failures"] > run.metrics[1]["verifier_failures"] > 0


def test_running_on_never_pays_under_negative_rewards():
    problems, verifier = [Problem("?")], make_verifier(lambda response, row: -1 - len(response))
    collector = Collector(Dice(8), verifier)
    group = collector.group(collector.search(Chains(), problems, 0)[0], GRPO())
    worst = min(values[0] for values in group.advantages.values())
    assert {values[0] for leaf, values in group.advantages.items() if leaf.truncated} == {worst}


def test_a_runs_settings_start_a_new_run_under_any_algorithm(train, cli):
    train(algo="treerl", out="out", resume="auto")
    config = json.loads(cli("train", "out/config.yaml", "algo=grpo", "--config", "--json")[1])
    assert (list(config["search"]), config["credit"], config["out"]) == (["chains"], {"name": "grpo"}, None)
    assert list(json.loads(cli("train", "out/config.yaml", "--config", "--json")[1])["search"]) == ["eptree"]


def test_a_base_model_may_move_but_not_change(train, cli, model):
    shutil.copytree(model, "base")
    train(algo="grpo", model="base", out="out", **{"learner.lora_rank": 2})
    Path("base").rename("moved")
    assert "is gone" in cli("eval", "out")[2] and "has moved" in cli("resume", "out")[2]
    assert "model has changed" in cli("resume", "out", f"model={save(Path('other'), tiny_model())}")[2]
    assert cli("resume", "out", "model=moved")[0] == cli("eval", "out")[0] == 0


def test_a_nan_stops_the_run_and_keeps_the_checkpoint(train, monkeypatch):
    monkeypatch.setattr(torch.nn.utils, "clip_grad_norm_", lambda *_: torch.tensor(torch.nan))
    with pytest.raises(NotFiniteError, match=r"step 0.*intact"):
        train(algo="grpo", out="out")
    assert Path("out/model/model.safetensors").exists()


def test_a_credit_rule_of_your_own(train, cli):
    Path("mine.py").write_text(
        "import numpy as np\n"
        "class Imitate:\n"
        "    def __init__(self, weight: float = 1.0): self.weight = weight\n"
        "    def __call__(self, tree, verdicts):\n"
        "        return {leaf: np.full(leaf.depth, self.weight) for leaf, v in verdicts.items() if v.correct}\n"
    )
    run = train(algo="grpo", credit="mine.py:Imitate", out="out", **{"credit.weight": 2})
    assert run.metrics[1]["loss"] == pytest.approx(-2)
    assert "add code=" in cli("resume", "out", "budget.steps=4")[2]
    assert cli("resume", "out", "budget.steps=4", "code=mine.py")[0] == 0
    with pytest.raises(InputError, match="a credit rule must return"):
        train(algo="grpo", credit=lambda tree, verdicts: dict.fromkeys(verdicts, 1.0))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train treerl_tiny server=http://127.0.0.1:1", "after the last update"),
        ("train algo=treerl", "needs a task"),
        ("train treerl_tiny algo=muzero", "does not fit"),
        ("train connect_four algo=grpo", "does not fit"),
        ("train treerl_tiny algo=gpro", "did you mean 'grpo'"),
        ("train treerl_tiny learner.lora=8", "learner.lora_"),
        ("train treerl_tiny credit=tree", "did you mean 'treerl'"),
        ("train treerl_tiny search=chains,eptree", "one search policy"),
        ("train treerl_tiny temperature=0", "temperature must be"),
        ("train treerl_tiny task_args.terms=2 held_out.problems=2000", "no problem is left"),
        ("export nowhere", "missing"),
    ],
)
def test_a_mistake_gets_one_line(cli, line, message):
    status, _, err = cli(*line.split())
    assert (status, err.count("\n")) == (2, 1) and message in err
    assert not Path("runs").exists()


def test_a_run_is_never_overwritten_or_changed(train, cli, model):
    train(algo="grpo", out="out")
    with pytest.raises(InputError, match="holds a run"):
        train(algo="grpo", out="out")
    assert train(algo="grpo", out="out", resume="auto", **{"budget.steps": 4}).steps == 4
    assert "loss.kl=0.0" in cli("resume", "out", "loss.kl=1")[2]
    assert "reason model=" in cli("play", "out")[2]
    assert "not empty" in cli("reason", "out=out")[2]
    lightsearch.reason(model=model, task=ROWS[:2], max_tokens=8, out="compared")
    with pytest.raises(InputError, match="not empty"):
        train(algo="treerl", out="compared", resume="auto")
    Path("rows.jsonl").write_text(Path("rows.jsonl").read_text().replace("Question 7", "Another"))
    assert "rows have changed" in cli("resume", "out", "budget.steps=9")[2]


@pytest.mark.parametrize("preset", ["treerl_smol", "treerl_paper", "deepsearch_paper", "deepsearch_tiny", "grpo_tiny"])
def test_each_preset_fits_any_model_and_task(train, preset):
    small = {"learner.problems": 8, "cache_megabytes": 8, "budget.steps": 2}
    assert train(preset=preset, **small, max_tokens=20).metrics[-1]["correct_leaves"] > 0


def test_the_tiny_preset_teaches_its_own_model_and_improves_it(cli):
    status, output, _ = cli(
        "train", "treerl_tiny", "task_args.terms=5", "budget.steps=20", "held_out.problems=100", "--json"
    )
    report = json.loads(output)
    assert status == 0 and 0.15 <= report["accuracy_before"] <= 0.5
    assert report["accuracy_after"] >= report["accuracy_before"] + 0.2
    assert cli("resume", "runs/treerl_tiny", "budget.steps=31")[0] == 0


def exported(run, kind):
    return [json.loads(line) for line in Path(lightsearch.export(run, kind)["out"]).read_text().splitlines()]


@pytest.mark.parametrize("source", ["reason", "train"])
def test_exports_agree_with_the_verifier(model, train, source):
    settings = {"max_tokens": 8, "system": "Hi", "task": ROWS[:5]}
    run = train(algo="treerl", **settings) if source == "train" else lightsearch.reason(model=model, **settings)
    sft, pairs, steps = (exported(run, kind) for kind in ("sft", "preference", "steps"))
    assert sft[0]["prompt"][0] == {"role": "system", "content": "Hi"}
    assert (
        {int(row["completion"][0]["content"]) for row in sft}
        == {2}
        == {int(row["chosen"][0]["content"]) for row in pairs}
    )
    assert all(row["rejected"][0]["content"] != "2" and 0 < row["margin"] <= 1 for row in pairs)
    assert max(len(row["completions"]) for row in steps) > 1
    for row in steps:
        assert row["labels"] == [value > 0 for value in row["values"]] and all(row["completions"])
        assert row["labels"][-1] == ("".join(row["completions"]) == "2")
    with pytest.raises(InputError, match="exists"):
        lightsearch.export(run, out="rows.jsonl")


def test_trls_trainers_read_the_exports(model, cli):
    trl, datasets = pytest.importorskip("trl"), pytest.importorskip("datasets")
    run = lightsearch.reason(model=model, task=ROWS[:5], max_tokens=8, quiet=True)
    for kind, name in [("sft", "SFT"), ("preference", "DPO"), ("preference", "Reward")]:
        path = json.loads(cli("export", run.path, f"format={kind}", "--json")[1].splitlines()[-1])["out"]
        settings = getattr(trl, f"{name}Config")("trl", max_steps=1, use_cpu=True, bf16=False, save_strategy="no")
        trainer = getattr(trl, f"{name}Trainer")(
            str(model), args=settings, train_dataset=datasets.Dataset.from_json(path)
        )
        assert trainer.train().training_loss > 0


def test_rollouts_need_no_run_folder(model):
    paths = lightsearch.rollouts(model, ["One?", "Two?"], references=[1, 2], max_tokens=8, precision="float32")
    assert [path.prompt_index for path in paths] == [0] * 30 + [1] * 30 and not list(Path().iterdir())
    for path in paths:
        assert len(path.token_ids) == len(path.log_probabilities) == len(path.advantages)
        assert path.correct == (path.text == str(path.prompt_index + 1) and not path.truncated)
        assert (path.advantages[-1] > 0) == path.correct


def test_the_example_feeds_trl_per_token_advantages(model):
    trl = pytest.importorskip("trl")
    spec = importlib.util.spec_from_file_location("trl_grpo", ROOT / "examples" / "trl_grpo.py")
    spec.loader.exec_module(example := importlib.util.module_from_spec(spec))
    sizes = {"num_generations": 6, "per_device_train_batch_size": 24, "max_completion_length": 8, "max_steps": 40}
    settings = trl.GRPOConfig(
        "trl", learning_rate=3e-3, lr_scheduler_type="constant", use_cpu=True, bf16=False, save_strategy="no", **sizes
    )
    trainer = example.TreeTrainer(str(model), [Problem(row["question"], "2") for row in ROWS], settings)
    trainer.train()
    assert np.mean([path.correct for path in trainer.paths]) > 0.7
    assert len({tuple(path.prompt_ids) for path in trainer.paths}) == 4
