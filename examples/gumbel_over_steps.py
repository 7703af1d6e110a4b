"""The game policies on a language model: each action is one sampled step of its reasoning.

python examples/gumbel_over_steps.py [MODEL]
"""

import sys

from lightsearch.mcts import PUCT, Gumbel, StepModel
from lightsearch.world_models import LocalSampler

sampler = LocalSampler(sys.argv[1] if sys.argv[1:] else "HuggingFaceTB/SmolLM2-135M-Instruct", max_tokens=128)
model = StepModel(sampler, width=3)  # without a scorer, a response is worth the model's confidence in it
question = "Tom has 7 apples. He buys 5 more. Then he gives away 3. How many apples does Tom have now?"

for policy in (PUCT(simulations=8), Gumbel(simulations=8)):
    result = policy.search(model, [question], seed=0)
    print(f"{type(policy).__name__} takes step {result.action[0]}, after {model.trees[0].tokens} tokens:")
    for child in result.tree(0).children:
        print(
            f"  {child.action}: visits {child.visits}, q {child.q:.2f}, {sampler.decode(child.state[0].point.tokens)!r}"
        )
