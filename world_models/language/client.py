"""JSON requests to one server, with retries, from an event loop in a background thread."""

import asyncio
import os
import threading
import weakref
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any

from lightsearch.errors import InputError, LightsearchError, require_between, require_whole
from lightsearch.extras import import_optional
from lightsearch.world_models.language.address import KEY_VARIABLE, api_address


class ServerError(LightsearchError):
    """The server stalled, refused or died, after the retries. status_code: that of its reply, if there was one."""

    status_code: int | None = None


def _shut_down(loop: asyncio.AbstractEventLoop, client: Any) -> None:
    closing = asyncio.run_coroutine_threadsafe(client.close(), loop)
    closing.add_done_callback(lambda _: loop.call_soon_threadsafe(loop.stop))


def _build_openai_client(openai: Any, url: str, api_key: str, timeout: float, retries: int) -> Any:
    class Client(openai.AsyncOpenAI):
        @property
        def default_headers(self) -> dict[str, str]:
            """Replace the inherited headers, which include the credentials in OPENAI_* variables."""
            return {
                "Accept": "application/json",
                "Content-Type": "application/json",
                "User-Agent": "lightsearch",
                "Authorization": f"Bearer {api_key}",
            }

    timeouts = openai.Timeout(timeout, connect=min(timeout, 10))
    return Client(base_url=url, api_key=api_key, timeout=timeouts, max_retries=retries)


class ServerClient:
    """timeout: seconds for each try. retries: further tries. send_api_key: whether to send LIGHTSEARCH_API_KEY."""

    def __init__(self, url: str, timeout: float, retries: int, send_api_key: bool) -> None:
        require_whole("retries", retries, 0, 100)
        require_between("timeout", timeout, 0.001, 1e6)
        self.url = api_address(url)
        self._timeout = timeout
        self._send_api_key = send_api_key
        self._api_key = os.environ.get(KEY_VARIABLE, "").strip() if send_api_key else ""
        if not (self._api_key.isascii() and self._api_key.isprintable()):
            raise InputError(f"{KEY_VARIABLE} holds characters that no key has")
        self._openai = import_optional("openai", "llm", "a server")
        self._client = _build_openai_client(self._openai, self.url, self._api_key or "none", timeout, retries)
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        weakref.finalize(self, _shut_down, self._loop, self._client).atexit = False

    def schedule[Result](self, coroutine: Coroutine[Any, Any, Result]) -> Future[Result]:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def _describe_refusal(self, error: Any) -> str:
        if error.status_code not in (401, 403):  # those replies may quote a part of the key
            return " ".join(str(error.body).replace(self._api_key or "\0", "[key]").split())[:300]
        if self._send_api_key:
            return f"put its key in {KEY_VARIABLE}"
        return f"{KEY_VARIABLE} is sent only to a server that you name; if you trust this one, add server={self.url}"

    async def send(self, path: str, body: dict[str, Any] | None = None) -> Any:
        """POST `body`, or GET if there is none, and return the reply's JSON."""
        openai = self._openai
        status_code = None
        try:
            if body is None:
                return await self._client.get(path, cast_to=object, options={"timeout": min(self._timeout, 30)})
            return await self._client.post(path, cast_to=object, body=body)
        except openai.APITimeoutError:
            cause = "did not answer in time: raise timeout or lower concurrency if it is only slow"
        except openai.APIConnectionError:
            cause = "cannot be reached, or broke the connection"
        except openai.APIStatusError as error:
            status_code = error.status_code
            cause = f"answered {status_code}: {self._describe_refusal(error)}"
        except openai.OpenAIError, ValueError:
            cause = "gave a reply that is not JSON"
        failure = ServerError(f"the server at {self.url} {cause}")
        failure.status_code = status_code
        raise failure
