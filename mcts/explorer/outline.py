"""A tree as plain data, for explorer.js."""

import base64
import heapq
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lightsearch.errors import InputError
from lightsearch.mcts.sequences.segments import Segment, tree_advantages

MOST_NODES, MOST_PICTURES = 50_000, 300  # the most visited ones

type Teller = Callable[[Any], Any]


def _number(value: float | None) -> float | None:
    return None if value is None or not math.isfinite(value) else float(f"{value:.5g}")


def _picture(pixels: Any) -> str:
    import imageio.v3

    if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,), (4,)):
        raise InputError(f"a picture is bytes of shape [height, width] or [height, width, 3], not {pixels.shape}")
    png = imageio.v3.imwrite("<bytes>", pixels, extension=".png")
    return "data:image/png;base64," + base64.b64encode(png).decode()


def _pieces(segment: Segment) -> list[tuple[str, float | None]]:
    """The text and surprisal of each token. A character that spans several goes to the last of them."""
    decode, tokens, pieces = segment.decode, [] if segment.action is None else segment.action.tolist(), []
    if decode is None:
        return [(f"{token} ", _number(-value)) for token, value in zip(tokens, segment.log_probabilities, strict=True)]
    context = segment.parent.state.tokens[-4:].tolist() if segment.parent else []  # for spaces, and split characters
    known, surprisal = len(decode(np.array(context, int)).rstrip("\ufffd")), 0.0
    for count, (token, value) in enumerate(zip(tokens, segment.log_probabilities.tolist(), strict=True), 1):
        context.append(token)
        text, surprisal = decode(np.array(context)), surprisal - value
        if not text.endswith("\ufffd") or (count == len(tokens) and not segment.children):
            pieces.append((text[known:], _number(surprisal)))
            context = context[-4:]
            known, surprisal = len(decode(np.array(context))), 0.0
    return pieces


def _action_name(node: Any) -> str:
    action = np.asarray(node.action)
    return np.array2string(action, precision=2, threshold=12) if action.ndim else str(action)


def _get_value_sign(node: Any) -> float:
    """Return the sign that converts `node.q` to the perspective of the player who last moved.

    Chance is no player, so an outcome keeps the perspective of the move that led to the chance node.
    """
    sign = 1.0
    parent = node.parent
    while parent.chance and parent.parent is not None:
        sign *= math.copysign(1, parent.discount)
        parent = parent.parent
    return sign


def _describe_values(node: Any, is_root: bool) -> dict[str, Any]:
    """Return the node's "value", the model's "raw" value and its "reward", all from one perspective.

    At the root that is the player to move. Below it, it is the player whose move leads to the node.
    """
    if is_root or isinstance(node, Segment):
        return {"value": _number(node.value) if node.visits else None, "raw": _number(node.raw_value)}
    sign = _get_value_sign(node)
    return {
        "value": _number(sign * node.q) if node.visits else None,
        "raw": _number(sign * (node.reward + node.discount * node.raw_value)),
        "reward": _number(sign * node.reward),
    }


def outline(root: Any, render: Teller | None = None, name: Teller | None = None, note: Teller | None = None) -> Any:
    """{"nodes": [...], "line": [...], "cut": bool}, with parents first. The three functions take a node."""
    chosen = root.chosen
    advantages = tree_advantages(root) if isinstance(root, Segment) else {}
    principal = {node.index for node in root.principal_nodes()}
    nodes: list[dict[str, Any]] = []
    line, waiting = [], list[Any]([(0, root.index, root, None)])
    while waiting and len(nodes) < MOST_NODES:
        _, _, node, parent = heapq.heappop(waiting)
        entry = {"parent": parent, "visits": node.visits} | _describe_values(node, parent is None)
        entry["tags"] = [tag for tag in ("chance", "proven", "terminal") if getattr(node, tag)]
        if parent is not None:
            entry["prior"] = _number(node.prior)
        if isinstance(node, Segment):
            entry |= {"pieces": _pieces(node), "advantage": _number(advantages.get(node))}
            entry["tags"] = ["truncated"] * node.state.truncated + ["fork"] * (len(node.children) > 1)
        elif parent is not None:
            entry["name"] = str((name and name(node)) or _action_name(node))
        if chosen is not None and node.index == chosen.index:
            entry["tags"].insert(0, "chosen")
        if note and (said := note(node)):
            entry["note"] = str(said)
        if render and (len(nodes) < MOST_PICTURES or "picture" not in nodes[MOST_PICTURES - 1]):
            if isinstance(shown := render(node), np.ndarray):
                entry |= {"picture": _picture(shown)} if len(nodes) < MOST_PICTURES else {}
            elif shown is not None:
                entry["board"] = str(shown)
        for child in node.children:
            priority = -math.inf if child.index in principal else -child.visits  # MOST_NODES never cuts the line
            heapq.heappush(waiting, (priority, child.index, child, len(nodes)))
        line += [len(nodes)] * (node.index in principal)
        nodes.append(entry)
    return {"nodes": nodes, "line": line, "cut": bool(waiting)}
