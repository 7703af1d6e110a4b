"""A server's address, kept apart from its key."""

from urllib.parse import urlsplit

from lightsearch.errors import InputError

KEY_VARIABLE = "LIGHTSEARCH_API_KEY"  # not OpenAI's own, which must not go to just any server


def api_address(url: str) -> str:
    """The API's base, ending in /v1. The messages never repeat `url`, in case it holds a secret."""
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise InputError("server must be an address such as http://localhost:8000")
    if "@" in url or parts.query or parts.fragment:
        raise InputError(f"the server's address is saved with a run, so it may hold no key: put that in {KEY_VARIABLE}")
    path = parts.path.rstrip("/").removesuffix("/completions").removesuffix("/chat").removesuffix("/v1")
    return f"{parts.scheme}://{parts.netloc}{path}/v1"
