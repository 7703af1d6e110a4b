"""Load YAML with bounded alias expansion, and without the YAML 1.1 scalars that change what was typed."""

import re
from collections.abc import Container
from typing import Any

import yaml

from lightsearch.games.reasoning.escapes import describe_escaped_command

MAX_ALIAS_VALUE_COUNT = 100_000
MAX_DEPTH = 64
_CHARACTERS_PER_VALUE = 100  # a long scalar counts as several values
_TAG_PREFIX = "tag:yaml.org,2002:"
_STRING_TAG = _TAG_PREFIX + "str"
_FLOAT_TAG = _TAG_PREFIX + "float"
_MERGE_TAG = _TAG_PREFIX + "merge"
_NULL_TAG = _TAG_PREFIX + "null"
_NUMBER_TAGS = (_TAG_PREFIX + "int", _FLOAT_TAG)
_TEXT_LIKE_TAGS = (_TAG_PREFIX + "timestamp", _TAG_PREFIX + "value")
_PROMPT_TEXT_KEYS = ("prompt", "answer", "system", "prompt_template", "prefill", "stop", "search.stop")
_SEARCH_STOP_KEY = re.compile(r"search\.(?:[^.]+\.)?stop")
_TEXT_AS_COMMENT = re.compile(r" +(#\S.*)")  # "problem #3" or "after ####", as opposed to "# a comment"
_OCTAL_OR_BASE_60 = re.compile(r"[-+]?0[\d_]+|.*:.*")
_EXPONENT_NOTATION = re.compile(r"[-+]?\d[\d_]*(?:\.\d*)?[eE][-+]?\d+")  # YAML 1.1 requires a point and a sign


def _create_error(node: yaml.Node, problem: str) -> yaml.YAMLError:
    return yaml.YAMLError(f"line {node.start_mark.line + 1}: {problem}")


def _require_whole_text(node: yaml.ScalarNode, key: str) -> None:
    """Refuse an unquoted prompt text that YAML cuts off at a number sign."""
    if node.style is None and key in _PROMPT_TEXT_KEYS:
        comment = _TEXT_AS_COMMENT.match(node.end_mark.buffer or "", node.end_mark.pointer or 0)
        if comment:
            text = comment[1].rstrip("\0\r")[:40]
            raise _create_error(node, f"YAML reads {text!r} as a comment, not as part of {key}: put {key} in quotes")


class _NodeExpander:
    """Copies a node graph into a tree, and assigns each scalar the tag that its dotted key requires."""

    def __init__(self, text_keys: Container[str], is_typed_by_user: bool) -> None:
        self._text_keys = text_keys
        self._is_typed_by_user = is_typed_by_user
        self._visited: set[yaml.Node] = set()
        self._alias_value_count = 0

    def expand_node(self, node: yaml.Node, key: str, depth: int) -> yaml.Node:
        if _SEARCH_STOP_KEY.fullmatch(key) and "search.stop" in self._text_keys:
            key = "search.stop"
        if depth > MAX_DEPTH:
            raise _create_error(node, f"values nest more than {MAX_DEPTH} levels deep, or an alias contains itself")
        if node in self._visited:
            self._alias_value_count += 1 + len(node.value) // _CHARACTERS_PER_VALUE
        if self._alias_value_count > MAX_ALIAS_VALUE_COUNT:
            raise _create_error(node, f"aliases expand to more than {MAX_ALIAS_VALUE_COUNT:,} values")
        self._visited.add(node)
        if isinstance(node, yaml.ScalarNode):
            if self._is_typed_by_user:
                _require_whole_text(node, key)
            return yaml.ScalarNode(self._select_tag(node, key), node.value, node.start_mark)
        if isinstance(node, yaml.SequenceNode):
            items = [self.expand_node(item, key, depth + 1) for item in node.value]
            return yaml.SequenceNode(node.tag, items, node.start_mark)
        if key in self._text_keys:
            raise _create_error(node, f"{key} must be text, but YAML reads its value as a mapping: put it in quotes")
        return yaml.MappingNode(node.tag, self._expand_entries(node, key, depth + 1), node.start_mark)

    def _expand_entries(self, node: yaml.Node, key: str, depth: int) -> list[tuple[yaml.Node, yaml.Node]]:
        entries = []
        names = set()
        for name_node, value_node in node.value:
            if not isinstance(name_node, yaml.ScalarNode):
                raise _create_error(name_node, "a key must be a scalar: put a value that starts with { in quotes")
            child_key = key
            if name_node.tag != _MERGE_TAG:
                child_key = f"{key}.{name_node.value}" if key else name_node.value
                if name_node.value in names:
                    raise _create_error(name_node, f"found duplicate key {child_key}")
                names.add(name_node.value)
            entries.append((self.expand_node(name_node, "", depth), self.expand_node(value_node, child_key, depth)))
        return entries

    def _select_tag(self, node: yaml.ScalarNode, key: str) -> str:
        if node.style == '"' and self._is_typed_by_user and (problem := describe_escaped_command(node.value)):
            raise _create_error(node, f"{key} {problem}, or use single quotes")
        if node.style is not None or node.tag == _NULL_TAG or not node.tag.startswith(_TAG_PREFIX):
            return node.tag
        if key in self._text_keys or node.tag in _TEXT_LIKE_TAGS:
            return _STRING_TAG
        if node.tag in _NUMBER_TAGS and _OCTAL_OR_BASE_60.fullmatch(node.value):
            return _STRING_TAG
        return _FLOAT_TAG if self._is_typed_by_user and _EXPONENT_NOTATION.fullmatch(node.value) else node.tag


def load_yaml(content: str | bytes, text_keys: Container[str] = (), is_typed_by_user: bool = False) -> Any:
    """Return the document in `content`, or raise `yaml.YAMLError`. Octal, base-60 and date scalars stay text.

    text_keys: the dotted keys whose scalars keep their spelling, except for null.
    is_typed_by_user: read 1e-3 as a number, and refuse LaTeX commands that became escape sequences. PyYAML's own
        output needs neither: it writes the text "1e-3" without quotes.
    """
    try:
        root = yaml.compose(content, yaml.SafeLoader)
        if root is None:
            return None
        tree = _NodeExpander(text_keys, is_typed_by_user).expand_node(root, "", 0)
        return yaml.constructor.SafeConstructor().construct_document(tree)
    except RecursionError:
        raise yaml.YAMLError(f"values nest more than {MAX_DEPTH} levels deep") from None
    except (ValueError, KeyError, AttributeError) as error:  # PyYAML's constructors, for `!!int x` and the like
        raise yaml.YAMLError(f"a scalar does not match its tag: {error}") from None
    except yaml.scanner.ScannerError as error:
        if "escape" in str(error.problem):
            error.note = "(a backslash in double quotes starts an escape sequence: double it, or use single quotes)"
        raise
