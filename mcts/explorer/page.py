"""Self-contained HTML pages. Data reaches them as JSON, and the scripts show it only as text."""

import base64
import hashlib
import html
import json
from importlib.resources import files
from typing import Any

MARK = '<!doctype html><meta name="generator" content="lightsearch">'


def asset(name: str, package: Any = __package__) -> str:
    return files(package).joinpath(name).read_text(encoding="utf-8")


def explorer(tree: Any) -> str:
    """The element that shows a tree's `outline`."""
    data = json.dumps(tree, separators=(",", ":")).replace("<", "\\u003c")
    return f'<div class="explorer"><script type="application/json">{data}</script></div>'


def page(title: str, body: str, script: str = "", style: str = "") -> str:
    """body: HTML. The page may run no script but ours, and load nothing."""
    script = asset("explorer.js") + script
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = "default-src 'none'; connect-src 'self'; img-src data:; style-src 'unsafe-inline'; "
    policy += f"script-src 'sha256-{digest}'"
    return (
        f'{MARK}<html lang="en"><meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">'
        f"<title>{html.escape(title)}</title><style>{asset('page.css')}{style}</style>"
        f"<body>{body}<script>{script}</script></body></html>"
    )


def in_frame(document: str) -> str:
    """For a notebook, whose own page it can then neither read nor disturb."""
    style, source = "width: 100%; height: 520px; border: 0; resize: vertical", html.escape(document)
    return f'<iframe sandbox="allow-scripts" title="Search tree" style="{style}" srcdoc="{source}"></iframe>'
