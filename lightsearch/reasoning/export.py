"""A run's trees as training data, in the formats that TRL reads."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from lightsearch.errors import InputError, unknown
from lightsearch.games import Problem
from lightsearch.mcts import Point, Prompt, Segment
from lightsearch.mcts.sequences.segments import cut_at_forks
from lightsearch.reasoning.config import SAMPLING
from lightsearch.reasoning.records import Records
from lightsearch.reasoning.training_text import TrainingMessages, TrainingText
from lightsearch.runs.checkpoint import write_atomically
from lightsearch.runs.folder import stored_config
from lightsearch.world_models.language.chat import split_prefill, with_system
from lightsearch.world_models.language.decoding import Detokenizer
from lightsearch.world_models.language.loading import TRAINED, load
from lightsearch.world_models.language.sampling import Sampling

type Row = dict[str, Any]


class StoredTree:
    """A record as a tree of segments. Leaves that the verifier could not judge are left out."""

    def __init__(self, record: Row, system: str | None, decode: Callable[[Any], str]) -> None:
        self.record = record
        self._decode = decode
        self.messages = split_prefill(with_system(Problem(record["prompt"]).messages, system))[0]
        root, ends = Point.root(Prompt(None, 2**62)), list[Point]()
        for branch in record["branches"]:
            fork = root if branch["parent"] is None else Point(ends[branch["parent"]].sequence, branch["offset"])
            is_leaf = "reward" in branch and not branch["failure"]
            ends.append(fork.followed_by(branch["tokens"], branch["log_probabilities"], is_leaf))
        self.all_branches = dict(zip(ends, record["branches"], strict=True))
        self.branches = {end: branch for end, branch in self.all_branches.items() if end.finished}
        self.root = cut_at_forks(root, ends, {end: branch["reward"] for end, branch in self.branches.items()}, decode)

    def text(self, segment: Segment) -> str:
        """The response up to the segment's end."""
        return self._decode(segment.state.tokens)

    def get_response(self, segment: Segment) -> tuple[Row, list[int], bool]:
        """Return the record, the response's tokens up to the segment's end, and whether the model finished there."""
        finished = segment.terminal and self.branches[segment.state]["finished"]
        return self.record, segment.state.tokens.tolist(), finished

    def is_correct(self, leaf: Segment) -> bool:
        return self.branches[leaf.state]["correct"]


def _leaves(segment: Segment) -> list[Segment]:
    return [each for each in segment.walk() if each.terminal]


def _correct_paths(tree: StoredTree, text: TrainingText) -> Iterator[Row]:
    for leaf in filter(tree.is_correct, _leaves(tree.root)):
        yield text.get_prompt_columns(tree.record) | {"completion": text.format_response(*tree.get_response(leaf))}


def _sibling_pairs(tree: StoredTree, text: TrainingText) -> Iterator[Row]:
    """At each fork, the best leaf under its best child against the worst under its worst."""
    for fork in tree.root.walk():
        children = sorted((child for child in fork.children if child.visits), key=lambda child: child.value)
        if children and (gap := children[-1].value - children[0].value) > 1e-9:
            chosen = text.format_response(*tree.get_response(max(_leaves(children[-1]), key=lambda leaf: leaf.value)))
            rejected = text.format_response(*tree.get_response(min(_leaves(children[0]), key=lambda leaf: leaf.value)))
            if chosen != rejected:
                yield text.get_prompt_columns(tree.record) | {"chosen": chosen, "rejected": rejected, "margin": gap}


def _step_values(tree: StoredTree, text: TrainingText) -> Iterator[Row]:
    """A step is a segment. Its label says whether a correct leaf lies below it."""
    solvable: set[Segment] = set()
    for segment in reversed(list(tree.root.walk())):
        if tree.is_correct(segment) if segment.terminal else solvable.intersection(segment.children):
            solvable.add(segment)
    for leaf in _leaves(tree.root):
        path, response, steps, done = [leaf], text.decode_response(*tree.get_response(leaf)), {}, 0
        while (parent := path[0].parent) and parent.parent:
            path.insert(0, parent)
        for segment in path:  # a fork may split a character, which then goes to the later step
            prefix = response if segment is leaf else text.decode_response(*tree.get_response(segment)).rstrip("\ufffd")
            end = min(len(prefix), len(response))  # or split a stop sequence, which the response omits
            if end > done:
                steps[segment], done = response[done:end], end
        if steps:
            steps[leaf] = steps.popitem()[1]  # the leaf's own segment may be just the end token
            yield {
                "prompt": text.get_question(tree.record),
                "completions": list(steps.values()),
                "labels": [segment in solvable for segment in steps],
                "values": [segment.value for segment in steps],
            }


FORMATS = {"sft": _correct_paths, "preference": _sibling_pairs, "steps": _step_values}


def load_tokenizer(folder: Path, config: Row) -> Any:
    return load("AutoTokenizer", folder if (folder / TRAINED).is_dir() else config["model"])


def _read_trees(run_directory: Path, labels: list[str], tokenizer: Any) -> Iterator[StoredTree]:
    detokenizer = Detokenizer(tokenizer)
    for label in labels:
        for record in Records(run_directory, label):
            if record["passed"] is None:
                raise InputError("this run had no reference answer, so its trees have no rewards to learn from")
            yield StoredTree(record, None, detokenizer.decode)


def _choose_training_text(trees: Iterator[StoredTree], tokenizer: Any, sampling: Sampling) -> TrainingText:
    """Return the conversational format if it loses nothing of any tree, since a file has one format for all rows."""
    messages = TrainingMessages(tokenizer, sampling)
    for tree in trees:
        responses = {messages.decode_response(*tree.get_response(leaf)) for leaf in _leaves(tree.root)}
        if not messages.is_lossless(tree.record, responses):
            return TrainingText(tokenizer, sampling)
    return messages


def export(run: Any, /, format: str = "sft", *, out: Any = None, search: str | None = None) -> dict[str, Any]:
    """Write a run's trees as JSON lines, and return the file's name `out` and its number of `rows`.

    out: default: exports/FORMAT.jsonl in the run's folder. search: the label of one policy; default: all.
    """
    folder, rows = Path(run).expanduser(), 0
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    config = stored_config(folder)
    if "task" not in config:
        raise InputError(f"{folder} is no run of a language model, so it has no trees")
    if search is not None and search not in config["search"]:
        raise unknown("search", search, config["search"])
    if out is not None and Path(out).expanduser().exists():
        raise InputError(f"{out} exists: choose another out=")
    path = (
        folder / "exports" / f"{format}{f'-{search}' if search else ''}.jsonl"
        if out is None
        else Path(out).expanduser()
    )
    tokenizer = load_tokenizer(folder, config)
    labels = [search] if search else list(config["search"])
    sampling = Sampling(**{name: config[name] for name in SAMPLING if name in config})
    text = _choose_training_text(_read_trees(folder, labels, tokenizer), tokenizer, sampling)

    def write(file: BinaryIO) -> None:
        nonlocal rows
        for tree in _read_trees(folder, labels, tokenizer):
            lines = dict.fromkeys(json.dumps(row).encode() + b"\n" for row in FORMATS[format](tree, text))
            file.writelines(lines)
            rows += len(lines)

    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, write)
    return {"out": str(path), "rows": rows}
