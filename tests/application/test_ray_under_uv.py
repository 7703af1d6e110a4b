"""Ray's hook for `uv run`, without starting Ray."""

from unittest import mock

import pytest

from lightsearch.config.backend import Backend
from lightsearch.scaling.cluster import connected

ray = pytest.importorskip("ray", reason="needs the extra ray, which needs Python 3.14")


def test_working_directory_is_not_uploaded_under_uv_run(monkeypatch):
    monkeypatch.delenv("RAY_ENABLE_UV_RUN_RUNTIME_ENV", raising=False)
    command_line = ["uv", "run", "--no-project", "lightsearch"]
    monkeypatch.setattr("ray._private.runtime_env.uv_runtime_env_hook._get_uv_run_cmdline", lambda: command_line)

    def get_runtime_environment():
        return ray._private.worker._maybe_modify_runtime_env({}, False)

    assert "working_dir" in get_runtime_environment()
    without_ray = mock.patch.multiple(ray, init=mock.DEFAULT, shutdown=mock.DEFAULT, is_initialized=lambda: False)
    with without_ray, connected(Backend("ray"), workers=1):
        assert get_runtime_environment() == {}
