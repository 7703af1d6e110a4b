import os
from importlib import import_module
from unittest import mock

import pytest
import torch
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)


def pytest_addoption(parser):
    parser.addoption("--card", action="store_true", help="run the tests that take a device on the stand-in for a GPU")


def pytest_configure(config):
    if config.option.markexpr != "gpu":  # the others hold runs to repeating exactly, as they do on a CPU
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    if config.option.card:
        import_module("card").install()


@pytest.fixture(scope="session", autouse=True)
def hide_apple_gpu():
    """No environment variable hides it from `device=auto`, as CUDA_VISIBLE_DEVICES does a CUDA GPU."""
    with mock.patch("lightsearch.devices.placement.has_apple_gpu", return_value=False):
        yield


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU, and pytest -m gpu")


@pytest.fixture(scope="session", params=["local", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """Locally that is the CPU, which has the same fixed shapes and kernels, or else the stand-in."""
    return request.param if request.param == "cuda" else "card" if request.config.option.card else "cpu"
