"""Reads YAML and JSON so that no spelling is lost: `010` is a number only where a key wants one."""

import json
import re
from contextlib import suppress
from typing import Any, Self

import yaml
from pydantic import JsonValue
from yaml.composer import Composer
from yaml.constructor import SafeConstructor

from mrc_dist.errors import UserError

MAX_SIZE = 1_000_000  # characters, with every alias written out
MAX_DEPTH = 100
_LONGEST_NUMBER = 300  # characters; converting takes quadratic time
_TAG = "tag:yaml.org,2002:"


class Written(str):
    """The text of a number or a boolean, together with that value."""

    value: JsonValue

    @classmethod
    def of(cls, text: str, value: JsonValue) -> Self:
        written = cls(text)
        written.value = value
        return written


def resolved(given: Any, as_text: bool) -> JsonValue:
    """`given` with each `Written` replaced by its text, or else by its value."""
    if isinstance(given, list):
        return [resolved(item, as_text) for item in given]
    if isinstance(given, dict):
        return {key: resolved(item, as_text) for key, item in given.items()}
    if isinstance(given, Written):
        return str(given) if as_text and given.value is not None else given.value
    return given


def checked_size(value: object, place: str) -> int:
    """About how many characters a value or a YAML node takes. It stops at the limits."""
    size, pending = 0, [(value, 0)]
    while pending:
        item, depth = pending.pop()
        if isinstance(item, yaml.MappingNode):
            item = [node for pair in item.value for node in pair]
        elif isinstance(item, yaml.Node):
            item = item.value
        elif isinstance(item, dict):
            item = [*item, *item.values()]
        size += 1 + (len(item) if isinstance(item, str | list | tuple) else 0)
        if size > MAX_SIZE:
            raise _too_large(place)
        if depth > MAX_DEPTH:
            raise _too_deep(place)
        if isinstance(item, list | tuple):
            pending += [(inner, depth + 1) for inner in item]
    return size


def _too_large(place: str) -> UserError:
    return UserError(
        f"{place} is too large: settings may take {MAX_SIZE:,} characters, aliases written out."
    )


def _too_deep(place: str) -> UserError:
    return UserError(f"{place} is nested too deeply: the limit is {MAX_DEPTH} levels.")


class _Loader(Composer, yaml.CSafeLoader):
    """libyaml parses, but Python composes, since libyaml's binding would overflow the stack."""

    def __init__(self, text: str | bytes) -> None:
        yaml.CSafeLoader.__init__(self, text)
        Composer.__init__(self)

    def construct_text(self, node: yaml.ScalarNode) -> str:
        return self.construct_scalar(node)

    def construct_written(self, node: yaml.ScalarNode) -> str:
        text = self.construct_text(node)
        if len(text) > _LONGEST_NUMBER:
            return text
        with suppress(ValueError, LookupError):  # as for 0x_, which only looks like a number
            if node.tag == f"{_TAG}int" and re.fullmatch("[-+]?[0-9]+", text):
                return Written.of(text, int(text))  # YAML 1.1 would read 010 as eight
            return Written.of(text, SafeConstructor.yaml_constructors[node.tag](self, node))
        return text

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        """Keys are text. So is a sweep's `name: null`."""
        mapping = super().construct_mapping(node, deep)
        for key, value in node.value:
            if key.value == "name" and value.tag == f"{_TAG}null" and mapping["name"] is None:
                mapping["name"] = Written.of(value.value, None)
        return {str(key): value for key, value in mapping.items()}


for _kind in ("bool", "int", "float"):
    _Loader.add_constructor(_TAG + _kind, _Loader.construct_written)
for _kind in ("timestamp", "value"):  # no key takes a date; "value" is a lone =
    _Loader.add_constructor(_TAG + _kind, _Loader.construct_text)


class _FileLoader(_Loader):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """PyYAML would let a second `train:` silently replace the first."""
        node, seen = super().compose_mapping_node(anchor), set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                problem = f"{key.value} is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
        return node

    def construct_date(self, node: yaml.ScalarNode) -> str:
        """A date stays text. One that does not exist is taken for a slip."""
        try:
            self.construct_yaml_timestamp(node)
        except (ValueError, AttributeError):
            problem = f"{node.value} is no date. Correct it, or put it in quotes"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from None
        return self.construct_text(node)


_FileLoader.add_constructor(f"{_TAG}timestamp", _FileLoader.construct_date)


def _load(loader: _Loader, place: str) -> JsonValue:
    try:
        node = loader.get_single_node()
    except RecursionError:
        raise _too_deep(place) from None
    checked_size(node, place)
    return loader.construct_document(node) if node else None


def read_yaml(content: bytes, place: str) -> JsonValue:
    if len(content) > MAX_SIZE:
        raise _too_large(place)
    try:
        return _load(_FileLoader(content), place)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        line = min(line, content.count(b"\n") + 1)  # libyaml ends the last line itself
        raise UserError(f"{place}, line {line}: {error.problem}.") from None
    except yaml.YAMLError:
        raise UserError(f"{place} is not YAML text in UTF-8.") from None


def read_value(text: str, place: str = "The value") -> JsonValue:
    """A value on the command line. A scalar stays text until its key types it."""
    if text != "null" and text[:1] not in ("[", "{", '"'):
        return text
    with suppress(ValueError, RecursionError):
        return json.loads(text, parse_float=lambda number: Written.of(number, float(number)))
    # [a, b] needs no quotes; what fails here may be a glob
    with suppress(yaml.YAMLError, UnicodeError):
        return _load(_Loader(text), place)
    return text
