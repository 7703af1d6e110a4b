"""A loss term of your own: tell from two successive states which action lay between them.

lightsearch train cartpole algo=efficientzero losses.inverse=examples/inverse_dynamics.py:InverseDynamics
"""

import torch
from torch import nn
from torch.nn import functional


class InverseDynamics(nn.Module):
    def __init__(self, network, task):
        super().__init__()
        self.head = nn.Linear(2 * network.width, task.num_actions)

    def forward(self, unroll):
        pairs = torch.cat([unroll.states[:-1], unroll.states[1:]], dim=2)  # [K, N, 2 * width]
        losses = functional.cross_entropy(self.head(pairs).movedim(2, 1), unroll.batch["action"], reduction="none")
        return 0.1 * unroll.mean(losses)  # which leaves out the steps past an episode's end
