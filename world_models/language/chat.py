"""From a problem to the token ids of its prompt."""

import datetime
import json
import re
from collections.abc import Callable, Iterable
from typing import Any

from lightsearch.errors import InputError
from lightsearch.games.reasoning.problem import Problem
from lightsearch.signatures import get_signature
from lightsearch.world_models.language.decoding import Detokenizer, get_special_tokens
from lightsearch.world_models.language.prompt_template import fill_prompt_template
from lightsearch.world_models.language.sampling import Sampling

type Messages = list[dict[str, Any]]

_MARK = "\U0010fffd"  # a private-use character
_MESSAGE_SEPARATOR = "\n\n"
_FINAL_TAG = re.compile(r"(<[^<>]+>|\[[^\[\]]+\])\s*$")
_DATE_DIRECTIVE = re.compile(r"(?<!\{)%-?[aAbBcdDeFHIjmMpSTuUVwWxXyYzZ]")
_DATE_MACRO = (
    "{% macro strftime_now(format) %}{% set date = namespace(text=format) %}"
    "{% for directive, value in DIRECTIVES %}{% set date.text = date.text | replace(directive, value) %}{% endfor %}"
    "{{ date.text }}{% endmacro %}\n"
)


def with_system(messages: Messages, system: str | None) -> Messages:
    if system and messages[0]["role"] != "system":
        return [{"role": "system", "content": system}, *messages]
    return messages


def split_prefill(messages: Messages) -> tuple[Messages, str | None]:
    """Return the messages before a final assistant message, and that message's content if there is one."""
    if messages[-1]["role"] == "assistant":
        return messages[:-1], messages[-1]["content"]
    return messages, None


def get_prefill(problem: Problem, sampling: Sampling) -> str:
    return problem.prefill or sampling.prefill or ""


def build_messages(problem: Problem, sampling: Sampling, escape: Callable[[str], str] = str) -> Messages:
    """Return the messages before the response. `escape` is applied to all text but that of `prompt_template`."""
    messages = split_prefill(with_system(problem.messages, sampling.system))[0]
    contents = [escape(message["content"]) for message in messages]
    if sampling.prompt_template is not None:
        user_indices = [index for index, message in enumerate(messages) if message["role"] == "user"]
        if not user_indices:
            raise InputError("prompt_template needs a message with the role 'user'")
        question = messages[user_indices[-1]]["content"]
        contents[user_indices[-1]] = fill_prompt_template(sampling.prompt_template, question, problem, escape)
    return [message | {"content": content} for message, content in zip(messages, contents, strict=True)]


def _append_prefill(text: str, prefill: str) -> str:
    """Where the chat template has already opened the tag that `prefill` starts with, such as <think>, write it once."""
    tag = _FINAL_TAG.search(text[-100:])
    if not tag or not prefill.startswith(tag[1]):
        return text + prefill
    return text if tag[0].startswith(prefill) else text.removesuffix(tag[0]) + prefill


def _pin_date(template: str, date: datetime.date) -> str:
    """Return `template` with a macro that shadows `strftime_now`, as a template's variables cannot be functions."""
    if "strftime_now" not in template:
        return template
    directives = [[directive, date.strftime(directive)] for directive in _DATE_DIRECTIVE.findall(template)]
    return _DATE_MACRO.replace("DIRECTIVES", json.dumps(directives)) + template


def _compile_alternatives(texts: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted({*texts, _MARK}, key=len, reverse=True))))


class _Literals:
    """Replaces text that spells a special token by a numbered placeholder, so that it can be tokenised as text."""

    def __init__(self, pattern: re.Pattern[str]) -> None:
        self._pattern = pattern
        self.texts: list[str] = []

    def _add(self, match: re.Match[str]) -> str:
        self.texts.append(match[0])
        return f"{_MARK}{len(self.texts) - 1}{_MARK}"

    def escape(self, text: str, pattern: re.Pattern[str] | None = None) -> str:
        return (pattern or self._pattern).sub(self._add, text)

    def split(self, text: str) -> list[str]:
        """Return the pieces of an escaped text. Those at odd indices are the literals."""
        return [self.texts[int(piece)] if index % 2 else piece for index, piece in enumerate(text.split(_MARK))]


class Chat:
    """Messages as token ids.

    A special token that is spelt out in a message stays text. In `prompt_template` and in a prefill it is the token,
    except that a row's prefill cannot end the turn.
    """

    def __init__(self, tokenizer: Any, sampling: Sampling | None = None) -> None:
        self._tokenizer = tokenizer
        self._sampling = sampling or Sampling()
        self.uses_chat_template = bool(tokenizer.chat_template) and not self._sampling.raw_prompt
        special_tokens = get_special_tokens(tokenizer)
        self._special_pattern = _compile_alternatives(special_tokens.values())
        self._end_pattern = _compile_alternatives(map(special_tokens.__getitem__, Detokenizer(tokenizer).omitted_ids))
        for name in self._sampling.chat_template_kwargs:
            self._validate_template_variable(name)

    def _validate_template_variable(self, name: str) -> None:
        key = f"chat_template_kwargs.{name}"
        if not self.uses_chat_template:
            raise InputError(f"{key} has no effect: the model has no chat template, or raw_prompt is true")
        reserved_names = {"messages", "strftime_now", *get_signature(self._tokenizer.apply_chat_template).parameters}
        if name in reserved_names - {"tools", "documents"}:
            raise InputError(f"{key} cannot be set: lightsearch passes {name} itself")
        if not re.search(rf"\b{re.escape(str(name))}\b", str(self._tokenizer.chat_template)):
            raise InputError(f"{key} has no effect: the model's chat template has no variable {name!r}")

    def render(self, messages: Messages, for_reply: bool) -> str:
        """Return the chat template's text for `messages`, with the generation prompt if `for_reply`."""
        variables = self._sampling.chat_template_kwargs
        try:
            template = self._tokenizer.get_chat_template(tools=variables.get("tools"))
            variables = variables | {"chat_template": _pin_date(template, self._sampling.get_date())}
            return self._tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=for_reply, **variables
            )
        except Exception as error:  # a template can raise any exception
            raise InputError(f"the model's chat template refuses these messages: {error}") from None

    def _format(self, messages: Messages, for_reply: bool) -> str:
        if self.uses_chat_template:
            return self.render(messages, for_reply)
        text = _MESSAGE_SEPARATOR.join(message["content"] for message in messages)
        is_verbatim = self._sampling.raw_prompt or self._sampling.prompt_template is not None
        return text + _MESSAGE_SEPARATOR if for_reply and not is_verbatim else text

    def _tokenize(self, text: str, literals: _Literals) -> list[int]:
        tokenizer = self._tokenizer
        pieces = literals.split(text)
        if not self.uses_chat_template and not any(map(self._special_pattern.search, pieces[::2])):
            return tokenizer.encode("".join(pieces), split_special_tokens=True, verbose=False)
        tokens: list[int] = []
        for index, piece in enumerate(pieces):
            is_literal = index % 2 == 1
            tokens += tokenizer.encode(piece, add_special_tokens=False, split_special_tokens=is_literal, verbose=False)
        bos = [tokenizer.bos_token_id]
        if not self.uses_chat_template and tokenizer.encode("a")[:1] == bos != tokens[:1]:
            return bos + tokens
        return tokens

    def encode(self, messages: Messages, for_reply: bool = True) -> list[int]:
        """A model without a chat template gets each content, followed by a blank line."""
        literals = _Literals(self._special_pattern)
        messages = [message | {"content": literals.escape(message["content"])} for message in messages]
        return self._tokenize(self._format(messages, for_reply), literals)

    def encode_prompt(self, problem: Problem) -> list[int]:
        """Return the tokens that the model continues: the messages, the generation prompt and the prefill."""
        literals = _Literals(self._special_pattern)
        text = self._format(build_messages(problem, self._sampling, literals.escape), for_reply=True)
        prefill = get_prefill(problem, self._sampling)
        if prefill != self._sampling.prefill:
            prefill = literals.escape(prefill, self._end_pattern)
        return self._tokenize(_append_prefill(text, prefill), literals)
