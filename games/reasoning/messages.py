"""Chat messages as data sets store them, and whether a last assistant message is a prefill."""

import re
from collections.abc import Mapping
from typing import Any

from lightsearch.errors import InputError

type Message = dict[str, Any]

KNOWN_ROLES = ("system", "developer", "user", "assistant", "tool", "function", "ipython", "observation")
_ROLE_ALIASES = {
    **dict.fromkeys(("human", "prompter"), "user"),
    **dict.fromkeys(("model", "gpt", "chatgpt", "bot", "chatbot", "ai"), "assistant"),
}
_ROLE_KEYS = ("role", "from")  # OpenAI and Gemini; ShareGPT
_CONTENT_KEYS = ("content", "parts", "value")  # OpenAI; Gemini; ShareGPT
_TEXT_PART_TYPES = (None, "text", "input_text", "output_text")
_PREFILL_FLAGS = ("prefix", "partial")  # Mistral's and DeepSeek's APIs; Moonshot's

_STATED_ANSWER = re.compile(
    r"\\boxed\s*\{.+\}|####\s*\S|</answer>|\banswer(?: is\b:?+|:)[\s*$(]*+[^\s\\<.]", re.IGNORECASE | re.DOTALL
)
_OPENING_TAG = re.compile(r"<(think|thinking|thought|reasoning|scratchpad|answer|solution)>|\[(THINK)\]", re.I)
_OPEN_ENDING = re.compile(
    r"(?:\w\**\s*[:,]|\w\s+=|[^\W\d](?:\.\.\.|\u2026)|[\w,] (?:is|are|equals|that|the|we|to|of|and)"
    r"|```\w+|\\boxed\s*\{)[\s*$(]*\Z"
    r"|\A(?:<[^/<>\s]{4,}>|[{\[($*]+|####)\Z|<\|message\|>\Z",
    re.I,
)
_OPENING_PHRASE = re.compile(
    r"\b(?:let['\u2019]s|let (?:me|us)|i(?: will|['\u2019]ll| need to)) (?:\w+ )?"
    r"(?:think|solve|work|reason|break|see|start|begin|calculate|compute|figure|analy[sz]e)\b|\bstep[- ]by[- ]step\b",
    re.I,
)


def is_message(value: Any) -> bool:
    return isinstance(value, Mapping) and any(key in value for key in _ROLE_KEYS)


def _get_part_text(part: Any) -> str:
    if isinstance(part, str):
        return part
    part_type = part.get("type") if isinstance(part, Mapping) else type(part).__name__
    if part_type not in _TEXT_PART_TYPES or not isinstance(part.get("text"), str):
        raise InputError(f"a chat message has a content part of type {part_type!r}; only text parts are supported")
    return part["text"]


def normalise_message(message: Any) -> Message:
    """Return `message` with a standard lower-case `role`, and with its `content` as one string."""
    fields = dict(message) if isinstance(message, Mapping) else {}
    role_key = next((key for key in _ROLE_KEYS if key in fields), "role")
    content_key = next((key for key in _CONTENT_KEYS if key in fields), "content")
    role = fields.get(role_key)
    content = fields.get(content_key)
    if isinstance(content, list):
        content = _join_parts([_get_part_text(part) for part in content])
    if not isinstance(role, str) or not isinstance(content, str):
        raise InputError("each chat message needs a role and a content, both text")
    role = role.strip().lower()
    for key in {role_key, content_key} - {"role", "content"}:
        del fields[key]
    return fields | {"role": _ROLE_ALIASES.get(role, role), "content": content}


def _join_parts(texts: list[str]) -> str:
    """Concatenate `texts`, with a newline between two that have no whitespace at their boundary."""
    content = ""
    for text in texts:
        needs_separator = content[-1:].strip() and text[:1].strip()
        content += f"\n{text}" if needs_separator else text
    return content


def _has_unclosed_tag(text: str) -> bool:
    tag_names = {(match[1] or match[2]).lower() for match in _OPENING_TAG.finditer(text)}
    return any(not re.search(rf"[<\[]/{name}[>\]]", text, re.I) for name in tag_names)


def has_prefill_flag(message: Message) -> bool:
    return any(message.get(flag) is True for flag in _PREFILL_FLAGS)


def is_prefill(message: Message) -> bool:
    """Return whether an assistant message is flagged as a prefill, or opens a reply without stating an answer."""
    if has_prefill_flag(message):
        return True
    text = message["content"].strip()
    if _STATED_ANSWER.search(text[-2000:]):
        return False
    if _has_unclosed_tag(text) or text.endswith("</think>") or _OPEN_ENDING.search(text[-100:]):
        return True
    last_sentence = re.split(r"(?<=[.!?:])\s+", text[-200:])[-1]
    return bool(_OPENING_PHRASE.search(last_sentence)) and not re.search(r"\d", text)
