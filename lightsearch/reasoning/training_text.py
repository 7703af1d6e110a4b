"""Stored prompts and responses in a form from which TRL rebuilds what the model read and wrote."""

from collections.abc import Iterable
from typing import Any

from lightsearch.errors import InputError
from lightsearch.games import Problem
from lightsearch.world_models.language.chat import Chat, Messages, build_messages, get_prefill
from lightsearch.world_models.language.decoding import Detokenizer
from lightsearch.world_models.language.sampling import Sampling
from lightsearch.world_models.language.stopping import cut_at_stop

type Record = dict[str, Any]


class TrainingText:
    """TRL's standard format: the prompt as the model read it, and the response as plain text."""

    def __init__(self, tokenizer: Any, sampling: Sampling) -> None:
        self._tokenizer = tokenizer
        self._sampling = sampling
        self._detokenizer = Detokenizer(tokenizer)
        self._adds_bos = tokenizer.encode("a")[:1] == [tokenizer.bos_token_id]

    def _rebuild_messages(self, record: Record) -> Messages | None:
        try:
            return build_messages(Problem(record["prompt"]), self._sampling)
        except InputError:  # prompt_template inserts columns, which a record does not hold
            return None

    def _decode_prompt(self, record: Record) -> str:
        tokens = record["prompt_tokens"]
        if self._adds_bos and tokens[:1] == [self._tokenizer.bos_token_id]:
            tokens = tokens[1:]
        return self._detokenizer.decode_all(tokens)

    def get_question(self, record: Record) -> str:
        """Return the prompt without the chat template and the prefill."""
        if messages := self._rebuild_messages(record):
            return "\n\n".join(message["content"] for message in messages)
        return self._decode_prompt(record).removesuffix(get_prefill(Problem(record["prompt"]), self._sampling))

    def decode_response(self, record: Record, tokens: Any, finished: bool) -> str:
        """Return the text that was graded, which starts with the prefill."""
        prefill = get_prefill(Problem(record["prompt"]), self._sampling)
        return self._detokenizer.decode_response(tokens, finished, prefill, self._sampling.stop)

    def get_prompt_columns(self, record: Record) -> dict[str, Any]:
        return {"prompt": self._decode_prompt(record)}

    def format_response(self, record: Record, tokens: Any, finished: bool) -> str | Messages:
        """TRL appends the tokenizer's end-of-sequence token, so only another end token is spelt out."""
        text = self._detokenizer.decode_continuation(tokens)
        if any(sequence in text for sequence in self._sampling.stop):
            return cut_at_stop(text, self._sampling.stop)
        if finished and tokens[-1] in self._detokenizer.omitted_ids - {self._tokenizer.eos_token_id}:
            return text + self._detokenizer.decode_all(tokens[-1:])
        return text


class TrainingMessages(TrainingText):
    """TRL's conversational format, which the trainer passes through the chat template again."""

    def __init__(self, tokenizer: Any, sampling: Sampling) -> None:
        super().__init__(tokenizer, sampling)
        self._chat = Chat(tokenizer, sampling)

    def get_prompt_columns(self, record: Record) -> dict[str, Any]:
        columns: dict[str, Any] = {"prompt": self._rebuild_messages(record)}
        if self._sampling.chat_template_kwargs:
            columns["chat_template_kwargs"] = self._sampling.chat_template_kwargs
        return columns

    def format_response(self, record: Record, tokens: Any, finished: bool) -> Messages:
        return [{"role": "assistant", "content": self.decode_response(record, tokens, finished)}]

    def is_lossless(self, record: Record, responses: Iterable[str]) -> bool:
        """Return whether the chat template reproduces the prompt, and each response but for surrounding whitespace."""
        messages = self._rebuild_messages(record)
        inserts_date = "strftime_now" in str(self._tokenizer.chat_template)  # TRL would insert the day of training
        if messages is None or not self._chat.uses_chat_template or inserts_date:
            return False
        try:
            prompt = self._chat.render(messages, for_reply=True)
            for response in responses:
                text = self._chat.render([*messages, {"role": "assistant", "content": response}], for_reply=False)
                if not (text.startswith(prompt) and text[len(prompt) :].lstrip().startswith(response.strip())):
                    return False
            return self._chat.encode(messages) == record["prompt_tokens"]
        except InputError:
            return False
