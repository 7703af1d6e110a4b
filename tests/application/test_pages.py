"""Reports, comparisons, the explorer and play, on real runs and in headless Chromium."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from language import byte_tokenizer, digits_model, save, tiny_model
from models import Fixed
from own_games import Bets, Nim
from playwright.sync_api import expect, sync_playwright

import lightsearch
from lightsearch.errors import InputError
from lightsearch.evaluation.table import Table
from lightsearch.games import make_rules
from lightsearch.mcts import PUCT, EPTree
from lightsearch.mcts.explorer.outline import outline
from lightsearch.reasoning.records import Records
from lightsearch.reports.groups import find_runs
from lightsearch.reports.trees import trees_of
from lightsearch.reports.web import PlayServer
from lightsearch.world_models import LocalSampler, rollout_model

HOSTILE = "=</script><img src=x onerror=\"document.title='run'\">$\\x{$ & é"
QUICK = {"quiet": True, "threads": 1, "strength_share": 0}


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("there is no Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        )


@pytest.fixture
def visit(browser, request):
    """Opens a file or an address. A test fails if the page errs, asks for anything else, or overflows sideways."""
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.set_default_timeout(20_000)

    def go(place):
        url = place if str(place).startswith("http") else Path(place).resolve().as_uri()
        page.on("request", lambda asked: asked.url.startswith((url, "data:")) or faults.append(asked.url))
        page.goto(url)
        return page

    yield go
    for width in (1200, 375):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        if folder := os.environ.get("LIGHTSEARCH_SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{request.node.name[5:35]}-{width}.png", full_page=True)
    assert not faults and page.title() != "run"
    page.close()


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Five seeds that learn, and five that do not."""
    folder = tmp_path_factory.mktemp("study")
    for rate in (0, 0.01):
        for seed in range(5):
            settings = {"learner.learning_rate": rate, "seed": seed, "network.width": 32, "budget.steps": 15_000}
            lightsearch.train(
                "tic_tac_toe", out=folder / f"rate={rate}" / str(seed), **QUICK | settings | {"strength_share": 0.2}
            )
    return folder


def test_compare_finds_the_better_settings_and_writes_a_papers_files(study, cli):
    level = "looks=1", "alpha=0.1"  # five seeds cannot reach 0.05
    status, out, _ = cli("compare", study, "simulations=0", "opponent=random", "games=20", *level, "--json")
    result, (worse, better) = json.loads(out), ("learner.learning_rate=0.0", "learner.learning_rate=0.01")
    assert status == 0 and [(x["first"], x["second"], x["verdict"]) for x in result["tests"]] == [
        (better, worse, "better")
    ]
    low, high = sorted(result["groups"], key=lambda row: row["iqm"])
    assert (low["seeds"], high["group"]) == (5, better) and low["high"] < high["low"]
    assert [row["group"] for row in result["elo"]] == [better] * 5 + [worse] * 5
    with open("comparison/scores.csv", newline="") as file:
        row = next(csv.DictReader(file))
    assert float(row["score"]) == lightsearch.evaluate(row["run"], simulations=0, opponent="random")["score"]
    assert Path("comparison/iqm.pdf").read_bytes().startswith(b"%PDF") and Path("comparison/elo.png").exists()

    Path("comparison/mine.txt").touch()
    status, out, _ = cli("compare", *study.glob("*/[012]"), "metric=loss/value", "games=0", *level)
    assert "add 2 seeds" in out and not Path("comparison/elo.csv").exists() and Path("comparison/mine.txt").exists()


def test_runs_that_would_bias_a_comparison_are_left_out(study):
    for name in ("a", "again", "unfinished"):
        shutil.copytree(study / "rate=0" / ("1" if name == "unfinished" else "0"), f"runs/{name}")
    Path("runs/unfinished/metrics.jsonl").write_text("")
    result = lightsearch.compare("runs", metric="updates")
    assert [row["seeds"] for row in result["groups"]] == [1]
    assert ["its budget" in note for note in result["notes"]] == [True, False]


def test_nothing_of_the_users_is_overwritten(study):
    Path("notes.html").write_text("mine")
    Path("files.txt").write_text("notes.html")
    for write, out in ((lightsearch.report, "notes.html"), (lightsearch.compare, ".")):
        with pytest.raises(InputError, match="choose another out="):
            write(study, out=out)
        with pytest.raises(InputError, match="there is no run in nowhere"):
            write("nowhere")


def test_a_report_of_games_and_environments(study, visit):
    for algo in ("stochastic_muzero", "gumbel_muzero"):
        lightsearch.train(env="gym:CartPole-v1", algo=algo, budget={"steps": 400}, **QUICK)
        lightsearch.train(env="tic_tac_toe", algo=algo, budget={"steps": 1}, **QUICK)
    lightsearch.train(env=Nim, budget={"steps": 1}, **QUICK)
    result = lightsearch.report(study, "runs")
    assert result["runs"] == 15 and ["add code=" in note for note in result["notes"]] == [True]
    page = visit(result["out"])
    assert page.locator("img").evaluate_all("images => images.every(image => image.naturalWidth)")
    assert page.get_by_alt_text("rung + score against seconds").count() == 1
    expect(page.get_by_role("row").filter(has_text="0, 1, 2, 3, 4")).to_have_count(2)
    expect(page.get_by_alt_text("the state").first).to_be_visible()
    tree = page.locator(".explorer").first
    tree.get_by_text("b2", exact=True).click()
    expect(tree.locator("pre")).to_contain_text("2 . X .")


def test_a_language_models_text_stays_text(visit, tmp_path):
    model, rows = (
        save(tmp_path / "model", *digits_model()),
        [{"question": HOSTILE + str(n), "answer": 2} for n in range(9)],
    )
    settings = {"model": model, "task": rows, "max_tokens": 12, "precision": "float32", "quiet": True}
    for tokens, system in ((40, None), (80, None), (80, HOSTILE)):
        lightsearch.reason(out=f"runs/<b>{tokens}{bool(system)}", budget={"tokens": tokens}, system=system, **settings)
    lightsearch.train(budget={"steps": 2}, **settings)
    page = visit((result := lightsearch.report("runs"))["out"])
    assert not result["notes"] and page.get_by_alt_text("accuracy against tokens per problem").count() == 1
    tree = page.locator(".explorer").first
    expect(tree.locator(".detail")).to_contain_text(HOSTILE)
    tree.get_by_text("Principal line").click()
    expect(tree.locator(".detail")).to_contain_text("answer: ")
    expect(tree.locator(".detail")).to_contain_text("advantage")
    assert page.locator("img[src=x]").count() == 0
    groups = lightsearch.compare("runs", quiet=True)["groups"]
    assert len(groups) == 7 and all(0 <= row["iqm"] <= 1 for row in groups)
    lightsearch.reason(seed=1, budget={"tokens": 40}, **settings | {"task": rows[1:]})
    assert [row["seeds"] for row in lightsearch.compare("runs", quiet=True)["groups"]] == [1] * 9  # other problems


def test_a_spreadsheet_gets_no_formula():
    lightsearch.train(env=Nim, out="=1+1", budget={"steps": 1}, **QUICK)
    lightsearch.compare("=1+1", metric="steps")
    with open("comparison/scores.csv", newline="") as file:
        assert next(csv.DictReader(file))["run"] == "'=1+1"


def test_tokens_spell_each_response_and_carry_its_surprisal():
    sampler = LocalSampler(
        tiny_model(), byte_tokenizer(), max_tokens=40, temperature=1
    )  # random bytes split characters
    result = EPTree(chains=3).search(sampler, ["Why?"], seed=0)
    nodes, paths = outline(result.tree(0))["nodes"], []
    for node in nodes:
        paths.append((paths[node["parent"]] if paths else []) + node["pieces"])
    parents = {node["parent"] for node in nodes}
    texts = ["".join(text for text, _ in path) for index, path in enumerate(paths) if index not in parents]
    assert sorted(texts) == sorted(sampler.decode(leaf.tokens) for leaf in result.leaves[0])


def test_ten_thousand_nodes_fold_and_unfold(visit):
    rules = make_rules("connect_four")
    root = PUCT(10_000, prove=False).search(rollout_model(rules), rules.start(), seed=0).tree(0)
    Path("tree.html").write_text(root.html(), encoding="utf-8")
    page, rows = visit("tree.html"), "[role=treeitem]"
    expect(page.locator(rows)).to_have_count(8)
    page.locator(".rows .fold").nth(1).click()
    expect(page.locator(rows)).to_have_count(15)
    page.keyboard.press("ArrowLeft")
    expect(page.locator(rows)).to_have_count(8)
    page.get_by_text("Unfold all").click()
    assert page.locator(".rows > div").bounding_box()["height"] == 24 * len(list(root.walk())) > 24 * 9000
    assert page.locator(rows).count() <= 20
    page.get_by_text("Principal line").click()
    expect(page.locator(".detail b")).to_have_text(" \u203a ".join(str(move + 1) for move in root.principal_line()))


def test_a_notebook_shows_any_models_tree(visit):
    class Named(Fixed):
        def move_name(self, state, action):
            return HOSTILE

        def render(self, state):
            return np.full((4, 4, 3), state[0], np.uint8)

    frame = PUCT(20).search(Named([0, 0]), np.zeros(1, int), seed=0).tree(0)._repr_html_()
    Path("notebook.html").write_text(f'<meta charset="utf-8">{frame}', encoding="utf-8")
    inner = visit("notebook.html").frame_locator("iframe")
    inner.get_by_text(HOSTILE).first.click()
    expect(inner.get_by_alt_text("the state")).to_be_visible()


@contextmanager
def serving(agent):
    with PlayServer(table := Table(agent, 50, 0), 0) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield server.url, table
        finally:
            server.shutdown()


def test_a_board_is_played_by_clicks(visit):
    run = lightsearch.train("connect_four", budget={"steps": 0}, **QUICK)
    command = [sys.executable, "-m", "lightsearch", "play", run, "--web", "seed=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            page = visit(url := server.stdout.readline().split()[1])
            assert url.startswith("http://127.0.0.1:")
            page.locator(".cell").nth(3).click()
            expect(page.locator(".stone.O")).to_have_count(1, timeout=20_000)
            expect(page.locator(".cell").nth(38).locator(".stone.X")).to_be_visible()
            expect(page.get_by_text("The agent played")).to_contain_text("expected return")
            assert sum(map(int, page.locator(".cell small").all_inner_texts())) == 600
            page.get_by_text("Hint").click()
            expect(page.get_by_text("In your place")).to_be_visible()
            with pytest.raises(urllib.error.HTTPError, match="404"):
                urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url.rpartition("/")[0], b"{}")
        finally:
            server.terminate()


def test_your_own_game_is_played_by_named_moves(visit):
    class Odd(Nim):
        def move_name(self, state, action):
            return f"{HOSTILE} {action + 1}"

    with serving(lightsearch.train(env=Odd, env_args={"sticks": 4}, budget={"steps": 0}, **QUICK).agent()) as (
        url,
        table,
    ):
        page = visit(url)
        page.get_by_role("button", name=f"{HOSTILE} 1").click()
        expect(page.get_by_role("status")).to_have_text("The agent wins.")
        assert table.game.moves == [[0, 2]]
        page.get_by_text("Move second").click()
        expect(page.get_by_role("status")).to_have_text("Your move.")
        expect(page.locator(".moves button")).to_have_count(3)


@pytest.mark.parametrize("settings", [{"env": "game_2048", "algo": "stochastic_muzero"}, {"env": Bets}])
def test_games_with_dice_are_played_too(visit, settings):
    with serving(lightsearch.train(budget={"steps": 0}, **QUICK, **settings).agent()) as (url, _):
        page = visit(url)
        page.get_by_text("Hint").click()
        expect(page.get_by_text("In your place")).to_be_visible()
        page.locator(".moves button").last.click()
        expect(page.get_by_role("status")).to_contain_text("Chance: ")


def test_row_and_details_show_the_same_value(visit):
    rules = make_rules("tic_tac_toe")
    root = PUCT(200).search(rollout_model(rules), rules.replay([[0, 3]]), seed=0).tree(0)
    Path("tree.html").write_text(root.html(), encoding="utf-8")
    page = visit("tree.html")
    page.get_by_text("Unfold all").click()
    for _ in range(12):
        row_value = page.locator("[aria-selected=true] .figure").nth(1).inner_text()
        expect(page.locator(".detail .quiet").first).to_have_text(re.compile(f"^value {row_value} "))
        page.locator(".rows").press("ArrowDown")


def test_hint_is_removed_when_the_position_changes(visit):
    agent = lightsearch.train(env=Nim, env_args={"sticks": 3}, budget={"steps": 0}, **QUICK).agent()
    with serving(agent) as (url, _):
        page = visit(url)
        page.get_by_text("Hint").click()
        expect(page.get_by_text("In your place")).to_contain_text("your proven return: +1.00")
        expect(page.locator(".row.principal .chosen:not(:empty)")).to_have_count(1)
        page.locator(".moves button").last.click()
        expect(page.get_by_role("status")).to_have_text("You win.")
        expect(page.get_by_text("In your place")).to_have_count(0)
        expect(page.locator("[role=treeitem]")).to_have_count(0)


def test_report_marks_the_response_that_the_run_chose(visit, tmp_path):
    rows = [{"question": str(number), "answer": number % 10} for number in range(12)]
    settings = {"model": save(tmp_path / "model", *digits_model()), "task": rows, "precision": "float32"}
    lightsearch.reason(out="run", max_tokens=6, budget={"tokens": 100}, quiet=True, **settings)
    wrong_choice_count = 0
    for run in find_runs(("run",), []):
        for record, (title, tree) in zip(Records(run.path, run.policy), trees_of(run, None, len(rows)), strict=True):
            line = [tree["nodes"][index] for index in tree["line"]]
            assert "".join(text for node in line for text, _ in node["pieces"]) == record["response"]
            assert [node for node in tree["nodes"] if "chosen" in node["tags"]] == line[-1:]
            assert title.endswith("(right)" if record["correct"] else "(wrong)")
            wrong_choice_count += record["passed"] and not record["correct"]
    assert wrong_choice_count
    page = visit(lightsearch.report("run")["out"])
    explorer = page.locator(".explorer").first
    explorer.get_by_text("Principal line").click()
    expect(explorer.locator("[aria-selected=true] .chosen")).to_have_text("chosen")
