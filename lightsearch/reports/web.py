"""Play a game in a browser, on loopback."""

import json
import secrets
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import numpy as np

from lightsearch.errors import InputError, describe
from lightsearch.evaluation.table import Table
from lightsearch.mcts.explorer.page import asset, page
from lightsearch.reports.trees import game_outline

_MOST_BYTES = 1024  # of a request


class _Game:
    """What the page may ask for. Each answer is the whole view."""

    def __init__(self, table: Table, seat: int | None) -> None:
        self._table, self._seat, self._turn = table, seat, 0
        self._thought: dict[str, Any] | None = None
        self._dice = table.latest_dice  # since the human's last move, or the last of all where nobody plays

    def _think(self, opening: str, owner: str) -> int:
        """Search the position, store the result for the page, and return the move. owner: whose return it is."""
        table = self._table
        position, result = table.game.positions[[0]], table.search()  # type: ignore[index]
        visits, actions = np.zeros(table.rules.width, int), result.actions
        slots = np.arange(table.rules.num_actions) if actions is None else actions[0]
        np.add.at(visits, slots, result.visits[0, : len(slots)])
        action = int(result.action[0])
        certainty = "proven" if result.proven[0] else "expected"
        self._thought = {
            "text": f"{opening} {table.moves()[action]} ({owner} {certainty} return: {result.value[0]:+.2f}).",
            "visits": {action: count for action, count in enumerate(visits.tolist()) if count},
            "tree": game_outline(table.agent, position, result) if hasattr(result.tree(0), "tellers") else None,
        }
        return action

    def answer(self, request: Any) -> dict[str, Any]:
        table, wish = self._table, request.get("wish")
        if wish == "new" and request.get("seat") in (*range(table.rules.players), None):
            table.restart()
            self._seat, self._thought, self._dice = request.get("seat"), None, table.latest_dice
        elif wish == "look" or request.get("turn") != self._turn or table.game.over[0]:
            return self._view()  # a second click, or another tab, changes nothing
        elif wish == "move" and table.player == self._seat and request.get("action") in table.moves():
            table.play(int(request["action"]))
            self._dice = table.latest_dice
            self._thought = None  # it describes an earlier position
        elif wish == "hint" and table.player == self._seat:
            self._think("In your place, it would play", "your")
        elif wish == "agent" and table.player != self._seat:
            table.play(self._think("The agent played", "its"))
            self._dice = self._dice * (self._seat is not None) + table.latest_dice
        else:
            raise InputError("that is not possible now")
        self._turn += 1
        return self._view()

    def _view(self) -> dict[str, Any]:
        table, rules = self._table, self._table.rules
        state, over = table.game.positions.states[0], bool(table.game.over[0])
        is_mine = table.player == self._seat
        return {
            "name": rules.name,
            "players": rules.players,
            "turn": self._turn,
            "seat": self._seat,
            "status": table.ending(self._seat) if over else "Your move." if is_mine else "The agent is thinking.",
            "waiting": not (over or is_mine),
            "moves": list(table.moves().items()) if is_mine else [],
            "grid": rules.grid(state),
            "board": rules.render(state),
            "chance": self._dice,
            "thought": self._thought,
        }


class _Handler(BaseHTTPRequestHandler):
    server: PlayServer
    timeout = 30

    def _reply(self, status: HTTPStatus, kind: str, text: str) -> None:
        body = text.encode(errors="replace")
        self.send_response(status)
        headers = {
            "Content-Type": f"{kind}; charset=utf-8",
            "Content-Length": str(len(body)),
            "X-Frame-Options": "DENY",
        }
        for name, value in (headers | {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def _is_allowed(self) -> bool:
        """The address holds a secret, so no other page or user of this machine can play along."""
        if not (is_allowed := secrets.compare_digest(self.path.encode(), self.server.secret.encode())):
            self._reply(HTTPStatus.NOT_FOUND, "text/plain", "Open the whole address that lightsearch printed.")
        return is_allowed

    def do_GET(self) -> None:
        if self._is_allowed():
            script, style = (asset(f"play.{kind}", __package__) for kind in ("js", "css"))
            self._reply(HTTPStatus.OK, "text/html", page("lightsearch", "", script, style))

    def do_POST(self) -> None:
        if not self._is_allowed():
            return
        try:
            request = json.loads(self.rfile.read(min(max(int(self.headers.get("Content-Length", 0)), 0), _MOST_BYTES)))
            with self.server.lock:
                status, answer = HTTPStatus.OK, self.server.game.answer(request)
        except Exception as error:  # a bad request, or whatever the user's game raises
            status, answer = HTTPStatus.BAD_REQUEST, {"error": describe(error, "the request")}
        self._reply(status, "application/json", json.dumps(answer))

    def log_message(self, *_: Any) -> None:
        pass


class PlayServer(ThreadingHTTPServer):
    def __init__(self, table: Table, seat: int | None, port: int = 0) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise InputError(f"port={port} cannot be used: {error.strerror}") from None
        self.game, self.lock, self.secret = _Game(table, seat), threading.Lock(), f"/{secrets.token_urlsafe(12)}"
        self.url = f"http://127.0.0.1:{self.server_address[1]}{self.secret}"
