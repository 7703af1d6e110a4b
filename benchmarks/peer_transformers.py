"""transformers' own ways of generating, as samplers. Both are given each fork's whole prefix again."""

import numpy as np
import torch
from transformers import ContinuousBatchingConfig, GenerationConfig

from lightsearch.mcts import Extension


def prefix_of(node):
    return node.prompt.tokens.tolist() + node.tokens.tolist()


class Peer:
    """prompts: one of our samplers, for its chat template and sampling settings alone."""

    def __init__(self, model, prompts, batch):
        self.model, self.start, self.batch = model, prompts.start, batch
        self.end = model.generation_config.eos_token_id
        self.sampling = {"do_sample": True, "temperature": prompts.sampling.temperature, "top_k": 0, "top_p": 1.0}

    def branch(self, node, tokens, log_probabilities, most):
        count = min(tokens.index(self.end) + 1 if self.end in tokens else len(tokens), most)
        return node.followed_by(tokens[:count], log_probabilities[:count], tokens[count - 1] == self.end)


class Generate(Peer):
    """Left-padded batches of prefixes of similar length."""

    def _generate(self, nodes, limits):
        prefixes = [prefix_of(node) for node in nodes]
        width = max(map(len, prefixes))
        ids = torch.tensor([[self.end] * (width - len(prefix)) + prefix for prefix in prefixes])
        mask = torch.tensor([[0] * (width - len(prefix)) + [1] * len(prefix) for prefix in prefixes])
        latest, values = [], []

        def keep_logits(_, logits):
            latest[:] = [logits.log_softmax(1)]
            return logits

        def at_limit(ids, *_, **__):
            values.append(latest[0].gather(1, ids[:, -1:]))
            return torch.from_numpy(limits <= len(values))

        options = {"logits_processor": [keep_logits], "stopping_criteria": [at_limit], **self.sampling}
        drawn = self.model.generate(ids, attention_mask=mask, max_new_tokens=int(limits.max()), **options)
        return map(self.branch, nodes, drawn[:, width:].tolist(), torch.cat(values, 1).tolist(), limits)

    def extend(self, nodes, max_tokens, stop, seeds):
        order, ends = np.argsort([len(prefix_of(node)) for node in nodes]), {}
        for rows in np.array_split(order, -(-len(nodes) // self.batch)):
            ends |= zip(rows, self._generate([nodes[row] for row in rows], max_tokens[rows]), strict=True)
        return Extension.of([ends[row] for row in range(len(nodes))])


class GenerateBatch(Peer):
    """The manager behind `generate_batch`, kept alive so that later rounds can share its blocks."""

    def __init__(self, model, prompts, batch, page):
        super().__init__(model, prompts, batch)
        self.manager = model.init_continuous_batching(
            GenerationConfig(eos_token_id=self.end, pad_token_id=self.end, max_new_tokens=2**12, **self.sampling),
            ContinuousBatchingConfig(
                page_size=page,
                num_blocks=2**17 // page,
                max_batch_tokens=256,
                max_requests_per_batch=batch,
                return_logprobs=True,
            ),
        )
        self.manager.start()

    def extend(self, nodes, max_tokens, stop, seeds):
        names = [
            self.manager.add_request(prefix_of(node), max_new_tokens=int(most))
            for node, most in zip(nodes, max_tokens, strict=True)
        ]
        outputs = {output.request_id: output for output in (self.manager.get_result(timeout=3600) for _ in names)}
        return Extension.of(
            [
                self.branch(node, outputs[name].generated_tokens, outputs[name].logprobs, most)
                for node, name, most in zip(nodes, names, max_tokens, strict=True)
            ]
        )

    def close(self):
        self.manager.stop()
