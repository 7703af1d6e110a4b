"""`lightsearch reason`, on a tiny model that answers with random digits."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
from language import byte_tokenizer, digits_model, require_smol, save, tiny_model
from servers import serve
from shared_data import ROOT

import lightsearch
from lightsearch.errors import InputError
from lightsearch.evaluation.intervals import paired_interval, wilson_interval
from lightsearch.mcts import EPTree
from lightsearch.reasoning.grading import choose_leaf
from lightsearch.reasoning.searches import SEARCHES
from lightsearch.reasoning.summary import pass_at_k

ROWS = [{"question": f"Question {number}?", "answer": number % 4 + 1} for number in range(1, 13)]  # it never says 4


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save(tmp_path_factory.mktemp("model"), *digits_model())


@pytest.fixture
def reason(cli, model):
    Path("rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in ROWS))

    def run(*words):
        status, out, err = cli("reason", f"model={model}", "max_tokens=16", "precision=float32", *words)
        return status, json.loads(out) if "--json" in words and not status else out, err

    return run


def records(label, out="out"):
    lines = Path(out, "trees", f"{label}.jsonl").read_bytes().splitlines(keepends=True)
    return {each["number"]: each | {"seconds": 0} for each in (json.loads(x) for x in lines if x.endswith(b"\n"))}


def test_all_policies_are_compared_at_equal_tokens(reason):
    own = f"{ROOT}/examples/own_branching.py:SecondThoughts"
    status, output, err = reason(
        "task=rows.jsonl", f"search=[{','.join(SEARCHES)},{own}]", "budget.tokens=90", "--json"
    )
    assert status == 0
    assert list(output["results"]) == [*SEARCHES, "SecondThoughts"]
    for label, result in output["results"].items():
        assert (result["tokens"], result["problems"], result["verifier_failures"]) == (90, 12, 0)
        assert 0.5 <= result["pass_rate"] <= 0.75
        assert (result["accuracy"] is None) == result["uses_reference"] == (label == "frontier")
        saved = records(label, output["out"]).values()
        assert result["accuracy"] in (None, sum(each["answer"] == each["reference"] for each in saved) / 12)
        assert {sum(len(branch["tokens"]) for branch in each["branches"]) for each in saved} == {90}
    shares = [
        sum(each["correct_leaves"][: 90 // 16]) / (90 // 16) for each in records("chains", output["out"]).values()
    ]
    assert output["results"]["chains"]["pass_at"]["1"] == pytest.approx(sum(shares) / 12)
    assert "frontier *" in err and "gain over chains" in err


def test_a_search_and_its_answer_do_not_depend_on_the_reference_unless_it_is_labelled(model):
    def answers(reference, **settings):
        rows = [row | {"answer": reference} for row in ROWS[:4]]
        run = lightsearch.reason(model=model, task=rows, max_tokens=16, quiet=True, **settings)
        return {
            label: (result["uses_reference"], [(each["answer"], each["leaves"]) for each in run.records(label)])
            for label, result in run.results.items()
        }

    assert answers(1, search=list(SEARCHES), scorer="confidence") == answers(
        2, search=list(SEARCHES), scorer="confidence"
    )
    labelled = answers(1, search=["chains", "beam", "puct"], scorer="reference")
    assert [uses_reference for uses_reference, _ in labelled.values()] == [False, True, True]


def test_a_killed_run_resumes_to_the_same_trees(reason, cli, model):
    Path("slow.py").write_text(
        "import os, time\n"
        "def reward(response, row):\n"
        "    time.sleep(60 * ('STALL' in os.environ and row['question'] == 'Question 9?'))\n"
        "    return response == str(row['answer'])\n"
    )
    words = ["task=rows.jsonl", "search=eptree", "verifier=slow.py:reward", "batch=8"]
    script = "import os; os.environ['STALL'] = ''; from lightsearch.cli import main; main()"
    settings = [f"model={model}", "max_tokens=16", "precision=float32", "out=out"]
    with subprocess.Popen([sys.executable, "-c", script, "reason", *settings, *words]) as process:
        while process.poll() is None and not (Path("out/trees/eptree.jsonl").exists() and len(records("eptree")) >= 3):
            time.sleep(0.05)
        process.kill()
    assert 3 <= len(records("eptree")) < 12
    with open("out/trees/eptree.jsonl", "ab") as file:
        file.write(b'{"format_version": 1, "numb')
    assert "add code=" in cli("resume", "out")[2]
    assert cli("resume", "out", "code=slow.py")[0] == reason(*words, "out=whole")[0] == 0

    def trees(out):
        return {
            number: [each["tokens"] for each in record["branches"]] for number, record in records("eptree", out).items()
        }

    assert trees("out") == trees("whole")
    assert len(Path("out/trees/eptree.jsonl").read_bytes().splitlines()) == 12


def test_a_run_may_gain_problems_and_policies_but_not_change(reason):
    assert reason("task=rows.jsonl", "search=chains", "limit=3", "out=out")[0] == 0
    before = Path("out/trees/chains.jsonl").read_bytes()
    for words, message in [
        (["search=chains", "seed=1"], "seed=0, not 1"),
        (["search=chains", "search.chains=2"], "16"),
    ]:
        status, _, err = reason("task=rows.jsonl", "out=out", *words)
        assert status == 2 and message in err
    assert reason("task=rows.jsonl", "search=beam", "limit=4", "out=out")[0] == 0
    assert (
        reason("task=rows.jsonl", "search=chains", "limit=5", "out=out", "--json")[1]["results"]["chains"]["problems"]
        == 5
    )
    assert Path("out/trees/chains.jsonl").read_bytes().startswith(before)
    assert list(lightsearch.resume("out", quiet=True).results) == ["chains", "beam"]
    Path("rows.jsonl").write_text(Path("rows.jsonl").read_text().replace("Question 2", "Another"))
    assert "row 2 has changed" in reason("task=rows.jsonl", "search=chains", "out=out")[2]


@pytest.mark.parametrize(
    ("fault", "message"), [("stall", "in time"), (503, "answered 503"), (401, "LIGHTSEARCH_API_KEY"), ("die", "broke")]
)
def test_a_failing_server_loses_no_finished_problem_and_leaks_no_key(reason, cli, monkeypatch, fault, message):
    monkeypatch.setenv("LIGHTSEARCH_API_KEY", "sk-private")
    with serve() as server:
        server.fault = lambda prompt: fault if "Question 6?" in prompt else None
        words = [f"server={server.url}", "timeout=1", "retries=0", "concurrency=1", "budget.tokens=32", "out=out"]
        status, out, err = reason("task=rows.jsonl", "search=chains", *words)
        assert status == 1 and message in err and "lightsearch resume out" in err
        assert server.requests[0][0]["Authorization"] == "Bearer sk-private"
        assert set(finished := records("chains")) >= {1, 2, 3, 4} and 6 not in finished
    with serve() as server:
        assert cli("resume", "out", f"server={server.url}")[0] == 0
        assert not any("Question 2?" in server.tokenizer.decode(body["prompt"]) for _, body in server.requests)
    assert len(records("chains")) == 12 and all(records("chains")[number] == finished[number] for number in finished)
    assert "sk-private" not in out + err + "".join(path.read_text() for path in Path("out").rglob("*.*"))


def test_one_prompt_needs_no_reference(reason):
    status, output, err = reason("prompt=What is 1=1, [really]?", "search=[eptree,frontier]", "--json")
    assert status == 0 and "eptree answers: " in err
    for result in output["results"].values():
        assert result["answer"] in ("1", "2", "3") and result["accuracy"] is result["pass_rate"] is None
    graded = reason("prompt=One?", "answer=1", "--json")[1]["results"]["eptree"]
    assert (graded["pass_rate"], graded["leaves"]) == (1, 30)


def test_a_reward_model_guides_and_chooses(reason, tmp_path):
    judge = save(tmp_path / "judge", tiny_model(head="AutoModelForSequenceClassification", num_labels=1))
    assert reason("task=rows.jsonl", "limit=2", f"reward_model={judge}", "search=[beam,puct]", "out=out")[0] == 0
    for record in [*records("beam").values(), *records("puct").values()]:
        answered = [branch for branch in record["branches"] if branch.get("answer")]
        assert record["answer"] == max(answered, key=lambda branch: branch["score"])["answer"]
        assert record["correct"] is not None


def test_python_takes_objects_and_counts_verifier_failures(model, capsys):
    def reward(response, row):
        return 1 / int(response[:1] or 0)

    run = lightsearch.reason(model=model, task=ROWS, search=EPTree(forks=1), verifier=reward, budget={"tokens": None})
    assert {record["leaves"] for record in run.records("eptree")} == {18}
    assert run.results["eptree"]["verifier_failures"] > 0
    assert "ZeroDivisionError" in capsys.readouterr().err
    assert lightsearch.resume(run, quiet=True).results == run.results


def test_settings_reach_the_policies_that_have_them(reason):
    Path("mine.yaml").write_text("search: [chains, eptree, beam, puct]\nsearch.wide.name: eptree\ntop_p: 0.9\n")
    words = ["mine.yaml", "search.wide.forks=5", "search.forks=3", r"search.stop=\n", "search.puct.c1=2", "--config"]
    searches = reason(*words, "--json")[1]["search"]
    assert [part.get("forks") for part in searches.values()] == [None, 3, None, None, 5]
    assert searches["beam"]["stop"] == searches["puct"]["stop"] == ["\n"] and searches["puct"]["c1"] == 2
    assert list(reason("search.wide.name=beam", "--config", "--json")[1]["search"]) == ["chains", "eptree", "wide"]


def test_a_runs_settings_start_a_new_run_and_leave_the_old_one(reason):
    assert reason("task=rows.jsonl", "search=chains,puct", "limit=2", "out=out")[0] == 0
    output = reason("out/config.yaml", "seed=1", "--json")[1]
    assert (output["out"], list(output["results"])) == (str(Path("runs/reason")), ["chains", "puct"])
    assert "only be raised" in reason("task=rows.jsonl", "search=chains", "limit=1", "out=out")[2]


def test_a_run_does_not_go_on_with_other_code_or_weights(reason, tmp_path):
    words = [
        "task=rows.jsonl",
        "limit=1",
        "verifier=mine.py:reward",
        f"model={save(tmp_path / 'own', *digits_model())}",
    ]
    for body, model, changed in [("0", None, None), ("1.0", None, "verifier"), ("0", tiny_model(), "model")]:
        Path("mine.py").write_text(f"def reward(response, row): return {body}")
        if model:
            save(tmp_path / "own", model)
        status, _, err = reason(*words, "out=out")
        assert f"{changed} has changed" in err if changed else status == 0


def test_a_verifier_that_always_fails_stops_the_run(model):
    with pytest.raises(lightsearch.LightsearchError, match="failed on all of the first"):
        lightsearch.reason(model=model, task=ROWS, max_tokens=16, verifier=lambda response, row: row["missing"])


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("search=eptre", "did you mean 'eptree'"),
        ("search.fork=3", "did you mean 'search.forks'"),
        ("search.forks=-1", "forks must be"),
        ("search.beam.width=2", "does not list"),
        ("search=[chains,chains]", "once"),
        ("task=gsm8", "did you mean 'gsm8k'"),
        ("task=missing.csv", "no file"),
        ("task_args.step=3", "task_args.steps"),
        ("budget.tokens=0", "budget.tokens must be"),
        ("choose=reward_model", "needs one"),
        ("verifier=maths", "did you mean 'math'"),
        ("model=./nowhere", "no folder"),
        ("api_key=sk-private", "LIGHTSEARCH_API_KEY"),
        ("server=http://me:sk-private@127.0.0.1:1", "LIGHTSEARCH_API_KEY"),
        ("out=.", "not empty"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(reason, word, message):
    status, _, err = reason(word)
    assert (status, err.count("\n")) == (2, 1) and message in err and "sk-private" not in err
    assert not Path("runs").exists()


def test_a_prompt_that_is_too_long_is_reported_by_number(tmp_path):
    model = save(tmp_path / "short", tiny_model("gpt2", n_positions=64), byte_tokenizer())
    settings = {"model": model, "task": [ROWS[0], {"question": "x" * 99, "answer": 1}], "max_tokens": 8}
    with pytest.raises(InputError, match="row 2: its 104 tokens"):
        lightsearch.reason(**settings)
    run = lightsearch.reason(**settings, skip_bad_rows=True)
    assert (list(run.skipped), run.results["chains"]["problems"]) == ([2], 1)


def test_a_models_text_cannot_steer_the_terminal(reason, tmp_path):
    network, tokenizer = digits_model()
    network.lm_head.weight.data[tokenizer.encode("\x1b"), 0] = 5
    status, out, _ = reason("prompt=Hi", f"model={save(tmp_path / 'escapes', network)}")
    assert status == 0 and "\x1b" not in out and r"\x1b" in out


def test_the_rules_of_choice_and_the_statistics():
    answers, scores = ["1/2", None, "0.5", "2", "3", "3", "3"], [0.6, 1.0, 0.7, 0.9, 0.1, 0.3, 0.2]
    assert [choose_leaf(answers, scores, rule) for rule in ("vote", "weighted", "confidence")] == [5, 2, 3]
    assert choose_leaf(["Good bye", "8", "Good bye"], [1, 0, 1], "vote") == 1
    assert [pass_at_k(10, 3, 2), pass_at_k(10, 9, 2), pass_at_k(10, 0, 2)] == pytest.approx([0.5333, 1, 0], abs=1e-4)
    assert wilson_interval(0.5, 100) == pytest.approx([0.4038, 0.5962], abs=1e-4)
    assert paired_interval(0, 0, 100)[0] < 0 < paired_interval(15, 3, 100)[0]


def test_with_no_arguments_it_compares_two_policies_on_smollm2(cli):
    require_smol()
    status, out, _ = cli("reason", "limit=3", "budget.tokens=400", "--json")
    results = json.loads(out)["results"]
    assert status == 0 and list(results) == ["chains", "eptree"]
    assert all(result["tokens"] == 400 and result["pass_rate"] > 0 for result in results.values())
