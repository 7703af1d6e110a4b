"""Search policies over one batched tree, and over sampled sequences. Knows no game, network or trainer."""

from lightsearch.mcts.model import CompiledStep, Model, Prediction
from lightsearch.mcts.policies import PUCT, Gumbel, SearchPolicy
from lightsearch.mcts.result import SearchResult
from lightsearch.mcts.reuse import Subtrees
from lightsearch.mcts.sampled import Sampled
from lightsearch.mcts.sequences.forest import Forest
from lightsearch.mcts.sequences.frontier import Frontier
from lightsearch.mcts.sequences.model_sampler import ModelSampler
from lightsearch.mcts.sequences.points import Point, Prompt
from lightsearch.mcts.sequences.policy import SequencePolicy
from lightsearch.mcts.sequences.responses import Chains, EPTree
from lightsearch.mcts.sequences.result import SequenceResult
from lightsearch.mcts.sequences.sampler import Confidence, Extension, Sampler, Scorer
from lightsearch.mcts.sequences.segments import Segment, tree_advantages
from lightsearch.mcts.sequences.step_model import StepModel, StepSearch
from lightsearch.mcts.sequences.steps import Beam, BestFirst
from lightsearch.mcts.sequences.tree import Tree
from lightsearch.mcts.view import Node

__all__ = [
    "PUCT",
    "Beam",
    "BestFirst",
    "Chains",
    "CompiledStep",
    "Confidence",
    "EPTree",
    "Extension",
    "Forest",
    "Frontier",
    "Gumbel",
    "Model",
    "ModelSampler",
    "Node",
    "Point",
    "Prediction",
    "Prompt",
    "Sampled",
    "Sampler",
    "Scorer",
    "SearchPolicy",
    "SearchResult",
    "Segment",
    "SequencePolicy",
    "SequenceResult",
    "StepModel",
    "StepSearch",
    "Subtrees",
    "Tree",
    "tree_advantages",
]
