import pytest
import torch


@pytest.fixture
def gpu(device):
    if device == "cpu":
        pytest.skip("needs a GPU or its stand-in, on which test_stand_ins.py runs this")
    return torch.zeros(1, device=device).device
