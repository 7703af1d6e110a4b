"""Log-probabilities and gradients of a causal model over packs, a slice of logits at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightsearch.errors import InputError
from lightsearch.world_models.frozen import computing_in
from lightsearch.world_models.language.attention import Paths, Rows, Unshareable, along_paths, on_trial
from lightsearch.world_models.language.inference import agree, trial_tokens
from lightsearch.world_models.language.packing import Pack, WeightedPath, packs
from lightsearch.world_models.language.windows import find_windows

_LOGITS_AT_ONCE = 2**25


class _TokenLogProbability(torch.autograd.Function):
    """[M] from logits [M, V]. It keeps one table of probabilities, and turns that into the gradient in place."""

    @staticmethod
    def forward(context: Any, logits: Tensor, tokens: Tensor) -> Tensor:
        table = logits.log_softmax(1, dtype=torch.promote_types(logits.dtype, torch.float32))
        context.table, context.tokens = table, tokens[:, None]
        return table.gather(1, context.tokens)[:, 0]

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        table, context.table = context.table.exp_().mul_(-gradient[:, None]), None
        return table.scatter_add_(1, context.tokens, gradient[:, None].to(table.dtype)), None


class PackedModel:
    """network: a transformers causal model. A model that cannot attend along paths gets each path on its own.

    temperature: that of the policy whose log-probabilities these are.
    bfloat16: compute in it, whatever the weights' precision.
    most_tokens: in one forward call.
    """

    def __init__(self, network: Any, temperature: float, bfloat16: bool, most_tokens: int, share: bool = True) -> None:
        self.network, self._bfloat16, self._most_tokens = network, bfloat16, most_tokens
        self._head, self._config = network.get_output_embeddings(), network.config.get_text_config()
        self._windows: list[int | None] | None = None
        self._temperature = 1.0
        if not self._passes_trial():
            raise InputError(f"{type(network).__name__} makes its logits in a way that training does not know")
        try:
            with on_trial():
                self._windows = find_windows(network) if share else None
                self._windows = self._windows if self._passes_trial() else None
        except Unshareable:
            self._windows = None
        self._temperature = temperature

    @property
    def shares(self) -> bool:
        return self._windows is not None

    @torch.no_grad()
    def _passes_trial(self) -> bool:
        """Whether a small tree gets the logits of the model's own separate passes."""
        ids = trial_tokens(self.network)
        sequences = np.array([[*ids[:5], 0], [*ids[:2], *ids[5:], 0]])
        (pack,) = packs([WeightedPath(tokens, np.ones((1, 1))) for tokens in sequences], 16, self.shares)
        with self._computing():
            expected = self.network(self._tensor(sequences[:, :-1])).logits[:, -1]
        with self._attending(), self._computing():
            return agree(
                self._logits(self._hidden(pack)), expected, torch.bfloat16 if self._bfloat16 else expected.dtype
            )

    def _tensor(self, array: Any) -> Tensor:
        return torch.as_tensor(array, device=self.network.device)

    def _computing(self) -> Any:
        return computing_in(self._bfloat16, self.network.device)

    def _attending(self) -> Any:
        return along_paths(self.network) if self.shares else nullcontext()

    @contextmanager
    def _before_the_head(self) -> Iterator[list[Tensor]]:
        """Catches the hidden states, and leaves the head a single position."""
        caught: list[Tensor] = []

        def catch(_: Any, inputs: tuple[Tensor, ...]) -> Tensor:
            caught.append(inputs[0])
            return inputs[0][:1, :1].detach()

        with self._head.register_forward_pre_hook(catch):
            yield caught

    def _hidden(self, pack: Pack) -> Tensor:
        """[M, D] the state that predicts each target."""
        if self._windows is None:  # a row for each path, padded at its end, which no earlier token can see
            ids = np.zeros((len(pack.paths), pack.depths.max() + 1), np.int64)
            ids[pack.owners, pack.depths] = pack.tokens
            options, places = {}, (pack.owners * ids.shape[1] + pack.depths)[pack.sources]
        else:
            firsts = np.cumsum([0, *map(len, pack.paths)])[pack.owners]
            paths = Paths(Rows(np.concatenate(pack.paths), firsts, pack.depths), self._windows)
            ids, places = pack.tokens[None], pack.sources
            options = {"position_ids": self._tensor(pack.depths[None]), "paths": paths}
        with self._before_the_head() as caught:
            self.network(self._tensor(ids), use_cache=False, **options)
        return caught[0].flatten(0, 1).index_select(0, self._tensor(places))

    def _logits(self, hidden: Tensor) -> Tensor:
        """With the scalings that architectures apply after their head, and the temperature."""
        config, logits = self._config, self._head(hidden)
        scale = (getattr(config, "logit_scale", None) or 1) / (getattr(config, "logits_scaling", None) or 1)
        if cap := getattr(config, "final_logit_softcapping", None):
            logits = cap * (logits / cap).tanh()
        return logits if scale == self._temperature else logits.float() * (scale / self._temperature)

    def _slices(self, pack: Pack, hidden: Tensor) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """(which predictions, their hidden states cut off from the network, their log-probabilities)."""
        targets, count = self._tensor(pack.targets), max(_LOGITS_AT_ONCE // self._config.vocab_size, 1)
        for first in range(0, len(targets), count):
            part = slice(first, first + count)
            states = hidden[part].detach().requires_grad_(torch.is_grad_enabled())
            with self._computing():
                logits = self._logits(states)
            yield part, states, _TokenLogProbability.apply(logits, targets[part])

    def packs(self, paths: Sequence[WeightedPath], most_tokens: int | None = None) -> list[Pack]:
        return list(packs(paths, most_tokens or self._most_tokens, self.shares))

    @torch.no_grad()
    def log_probabilities(self, pack: Pack) -> Tensor:
        """[M] of the pack's targets."""
        with self._attending(), self._computing():
            hidden = self._hidden(pack)
        return torch.cat([values for _, _, values in self._slices(pack, hidden)])

    def backward(self, pack: Pack, loss: Callable[[slice, Tensor], Tensor]) -> None:
        """Add the gradient of `loss(part, log-probabilities)`, summed over parts of the targets, to the weights'."""
        with self._attending():  # checkpointed layers attend again on the way back
            with self._computing():
                hidden = self._hidden(pack)
            gradient = torch.empty_like(hidden)
            for part, states, values in self._slices(pack, hidden):
                loss(part, values).backward()
                gradient[part] = states.grad  # type: ignore[assignment]
            hidden.backward(gradient)
