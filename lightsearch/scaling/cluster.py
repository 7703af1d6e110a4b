"""The connection to Ray: the caller's own, a cluster's, or a private one on this machine."""

import logging
import os
import secrets
import signal
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from subprocess import Popen
from typing import Any
from unittest import mock

from lightsearch.config.backend import Backend
from lightsearch.errors import InputError, LightsearchError
from lightsearch.extras import import_optional
from lightsearch.runs.signals import handled
from lightsearch.runs.threads import usable_cores

_SECONDS_TO_ANSWER = 10
_UV_RUN_SWITCH = "RAY_ENABLE_UV_RUN_RUNTIME_ENV"


@contextmanager
def privately() -> Iterator[None]:
    """Ray nodes that start within this listen on loopback, ask for a token, and contact nobody."""
    variables = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, its switch for loopback
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_worker_niceness": "0",  # at Ray's 15, any other busy process would all but stop them
        "RAY_max_direct_call_object_size": str(2**20),  # a small answer costs less in the reply than in the store
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }
    import_optional("ray", "ray", "backend=ray")
    from ray._private import services
    from ray._private.authentication_test_utils import reset_auth_token_state

    with ExitStack() as stack:
        stack.callback(reset_auth_token_state)
        stack.enter_context(mock.patch.dict(os.environ, variables))
        stack.enter_context(mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
        # Even with the dashboard and statistics off, Ray starts this process, and it calls clouds' metadata services.
        stack.enter_context(mock.patch("ray._private.node.Node.start_api_server"))
        if sys.platform == "linux":  # where they die with this process anyway; a signal to its group must spare them
            stack.enter_context(mock.patch.object(services, "ConsolePopen", partial(Popen, start_new_session=True)))
        reset_auth_token_state()
        yield


def _require_answer(address: str) -> None:
    """Ray itself would go on trying for many minutes."""
    host, _, port = address.rpartition(":")
    if "://" in address or not (host and port.isdecimal() and int(port) < 2**16):
        raise InputError(f"backend.address must be auto or the head node's HOST:PORT, not {address!r}")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _SECONDS_TO_ANSWER).close()
    except (OSError, UnicodeError) as error:
        raise LightsearchError(f"no Ray cluster answers at {address}: {error}") from None


@contextmanager
def connected(backend: Backend, workers: int | None) -> Iterator[tuple[Any, bool]]:
    """The module `ray`, and whether it is a private one. What this starts, it also stops."""
    ray = import_optional("ray", "ray", "backend=ray")
    if ray.is_initialized():
        yield ray, False
        return
    options: dict[str, Any] = {"address": backend.address or "local", "logging_level": logging.ERROR}
    with ExitStack() as stack:
        if backend.address is None:
            stack.enter_context(privately())
            scratch = None if sys.platform == "win32" else "/tmp"  # a socket's path must be short
            options |= {
                "num_cpus": max(len(usable_cores()), int((workers or 1) * backend.cpus + 0.999)),
                "include_dashboard": False,
                "_temp_dir": stack.enter_context(tempfile.TemporaryDirectory("", "ray", scratch, True)),
            }
        elif backend.address != "auto":
            _require_answer(backend.address)
        # Under `uv run`, Ray would upload the working directory, runs/ included, and start each worker through uv.
        if _UV_RUN_SWITCH not in os.environ:
            stack.enter_context(mock.patch(f"ray._private.ray_constants.{_UV_RUN_SWITCH}", False))
        stack.callback(ray.shutdown, wait_for_processes=True)
        try:
            with handled(lambda *_: None, signal.SIGTERM):  # takes back the handler that Ray puts in
                ray.init(**options)
        except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
            raise LightsearchError(f"cannot {'join' if backend.address else 'start'} Ray: {error}") from error
        yield ray, backend.address is None
