"""From token ids to text. Special tokens such as </think> are kept; end-of-sequence and padding tokens are not."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from lightsearch.mcts.sequences.sampler import Stop
from lightsearch.world_models.language.stopping import cut_at_stop

_SAMPLE_REPLY = "sample-reply"
_MARKUP_TAG = re.compile(r"</(think|thinking|reasoning|answer|response)>", re.IGNORECASE)


def get_special_tokens(tokenizer: Any) -> dict[int, str]:
    """Return the text of each special token, by its id."""
    added = {token_id: token.content for token_id, token in tokenizer.added_tokens_decoder.items() if token.special}
    return dict(zip(tokenizer.all_special_ids, tokenizer.all_special_tokens, strict=False)) | added


def _read_configured_end_ids(tokenizer: Any) -> list[int]:
    """Return `eos_token_id` of the generation_config.json beside the tokenizer, if that file is on this machine."""
    from transformers import GenerationConfig

    if tokenizer.name_or_path:
        with suppress(OSError, ValueError, TypeError):
            config = GenerationConfig.from_pretrained(tokenizer.name_or_path, local_files_only=True)
            return np.ravel(config.eos_token_id).tolist()
    return []


def _find_end_of_turn_ids(tokenizer: Any, special_tokens: dict[int, str]) -> list[int]:
    """Return the special tokens that the chat template writes after a reply, such as <end_of_turn>."""
    messages = [{"role": "user", "content": "?"}, {"role": "assistant", "content": _SAMPLE_REPLY}]
    try:
        ending = tokenizer.apply_chat_template(messages, tokenize=False).partition(_SAMPLE_REPLY)[2]
    except Exception:  # there is no template, or it refuses these messages
        return []
    ending = _MARKUP_TAG.sub("", ending).lstrip()
    return [token_id for token_id, text in special_tokens.items() if ending.startswith(text)]


class Detokenizer:
    """end_token_ids: the model's, in addition to those that the tokenizer's files name."""

    def __init__(self, tokenizer: Any, end_token_ids: Iterable[int] = ()) -> None:
        self._tokenizer = tokenizer
        self._special_tokens = get_special_tokens(tokenizer)
        self.omitted_ids = self._special_tokens.keys() & {
            tokenizer.eos_token_id,
            tokenizer.pad_token_id,
            *end_token_ids,
            *_read_configured_end_ids(tokenizer),
            *_find_end_of_turn_ids(tokenizer, self._special_tokens),
        }

    def decode_all(self, tokens: Any) -> str:
        """Return the text of every token, end-of-sequence and padding included."""
        token_ids = np.asarray(tokens, np.int64).tolist()
        return self._tokenizer.decode(token_ids, skip_special_tokens=False, clean_up_tokenization_spaces=False)

    def decode(self, tokens: Any) -> str:
        return self.decode_all([token for token in np.asarray(tokens).tolist() if token not in self.omitted_ids])

    def decode_continuation(self, tokens: Any) -> str:
        """Like `decode`, but keep the leading space that SentencePiece removes at the start of a text."""
        context = self._tokenizer.encode("a", add_special_tokens=False)
        return self.decode([*context, *np.asarray(tokens).tolist()]).removeprefix(self.decode(context))

    def decode_response(self, tokens: Any, finished: bool, prefill: str, stop: Stop) -> str:
        """Return the prefill and the text of `tokens`, up to the first `stop` sequence or the end token."""
        decode_tokens = self.decode_continuation if prefill else self.decode
        text = decode_tokens(tokens)
        if any(sequence in text for sequence in stop):
            text = cut_at_stop(text, stop)
        elif finished and len(tokens) and int(tokens[-1]) in self._special_tokens:  # an end token that no file names
            text = text.removesuffix(_MARKUP_TAG.sub("", self._special_tokens[int(tokens[-1])]))
        return prefill + text


_get_detokenizer = lru_cache(maxsize=4)(Detokenizer)


def decode(tokenizer: Any, tokens: Any) -> str:
    return _get_detokenizer(tokenizer).decode(tokens)
