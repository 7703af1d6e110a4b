"""A checksum of the user's classes, functions and objects, with the code that they depend on."""

import dataclasses
import dis
import hashlib
import inspect
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType
from typing import Any

from lightsearch.config.code import is_installed
from lightsearch.runs.source_graph import SourceGraph

BYTECODE_SEPARATOR = "@"  # between a checksum that covers bytecode and the Python version that compiled it
_IGNORED_OPERATIONS = ("PUSH_NULL", "NOP", "RESUME", "EXTENDED_ARG")  # these vary with the surrounding module


def _list_instructions(code: CodeType) -> Iterator[dis.Instruction]:
    for instruction in dis.get_instructions(code):
        if isinstance(instruction.argval, CodeType):
            yield from _list_instructions(instruction.argval)
        elif instruction.opname not in _IGNORED_OPERATIONS:
            yield instruction


def _format_instruction(instruction: dis.Instruction) -> str:
    argument = "" if instruction.opcode in dis.hasjrel else instruction.argval
    if isinstance(argument, frozenset):  # its order varies between processes
        argument = sorted(map(repr, argument))
    return f"{instruction.opname} {argument!r}"


def _is_constant(value: object) -> bool:
    """Mutable containers often hold state, and absolute paths change when files move."""
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    if isinstance(value, str):
        return not Path(value).is_absolute()
    return isinstance(value, int | float | bytes | None)


def _get_source_path(module_name: str) -> Path | None:
    file_name = getattr(sys.modules.get(module_name), "__file__", None) or ""
    return Path(file_name) if file_name.endswith(".py") and Path(file_name).is_file() else None


def is_user_code(definition: Any) -> bool:
    """Return whether a class or function comes from neither an installed package nor lightsearch."""
    module_name = definition.__module__ or ""
    if module_name.partition(".")[0] in ("lightsearch", *sys.stdlib_module_names) and module_name != "__main__":
        return False
    file_name = getattr(sys.modules.get(module_name), "__file__", None)
    return file_name is None or not is_installed(Path(file_name).resolve())


class _Collector:
    """Takes a top-level definition from its file. Others, such as lambdas and a notebook's classes, from memory."""

    def __init__(self, memory_modules: set[str]) -> None:
        """memory_modules: those whose definitions are taken from memory in any case."""
        self._memory_modules = memory_modules
        self.sources = SourceGraph()
        self.bytecode: list[str] = []
        self.constants: list[tuple[str, str]] = []  # (name, value)
        self.assigned_names: set[str] = set()  # those that the code itself changes, which are state
        self._visited: dict[int, object] = {}

    def add(self, name: str, value: Any) -> None:
        if _is_constant(value):
            self.constants.append((name, repr(value)))
            return
        if id(value) in self._visited:
            return
        self._visited[id(value)] = value
        if isinstance(value, FunctionType | type):
            if is_user_code(value):
                self._add_definition(value)
        elif isinstance(value, partial):
            self._add_all({"": value.func} | dict(enumerate(value.args)) | value.keywords)
        elif isinstance(value, MethodType):
            self._add_all({"": value.__func__, "self": value.__self__})
        elif isinstance(value, staticmethod | classmethod | property):
            self.add(name, value.fget if isinstance(value, property) else value.__func__)
        elif inspect.getattr_static(value, "py_func", None):  # compiled by numba
            self.add(name, value.py_func)
        else:
            self.add(name, type(value))
            if dataclasses.is_dataclass(value):
                self._add_all({field.name: getattr(value, field.name, None) for field in _list_frozen_fields(value)})

    def _add_all(self, values: dict[Any, Any]) -> None:
        for name, value in values.items():
            self.add(str(name), value)

    def _add_definition(self, definition: FunctionType | type) -> None:
        path = None if definition.__module__ in self._memory_modules else _get_source_path(definition.__module__)
        if path and hasattr(sys.modules[definition.__module__], definition.__qualname__):
            self.sources.add_name(path, (definition.__qualname__,))
        elif isinstance(definition, type):
            self._add_all(dict(enumerate(definition.__bases__)))
            attributes = [(name, value) for name, value in vars(definition).items() if name != "__annotate_func__"]
            self._add_all({name: value for name, value in attributes if callable(value) or not name.startswith("__")})
        else:
            self._add_function(definition, path)

    def _add_function(self, function: FunctionType, path: Path | None) -> None:
        instructions = list(_list_instructions(function.__code__))
        self.bytecode += map(_format_instruction, instructions)
        self._add_all(dict(enumerate(function.__defaults__ or ())) | (function.__kwdefaults__ or {}))
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            try:
                self.add(name, cell.cell_contents)
            except ValueError:  # not assigned yet
                continue
        for instruction in instructions:
            name = instruction.argval
            if instruction.opname in ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR"):
                self.assigned_names.add(name)
            elif instruction.opname == "LOAD_GLOBAL" and path:
                self.sources.add_name(path, (name,))
            elif instruction.opname == "LOAD_GLOBAL" and name in function.__globals__:
                self.add(name, function.__globals__[name])


def _list_frozen_fields(instance: Any) -> tuple[dataclasses.Field[Any], ...]:
    """The fields of a mutable instance may be state."""
    return dataclasses.fields(instance) if instance.__dataclass_params__.frozen else ()


def compute_code_checksum(*values: Any, from_memory: bool = False) -> str:
    """from_memory: treat the files that define `values` as a notebook."""
    collector = _Collector({getattr(value, "__module__", "") for value in values} if from_memory else set())
    for value in values:
        collector.add("", value)
    constants = [value for name, value in collector.constants if name not in collector.assigned_names]
    content = repr((sorted(collector.sources.texts), collector.bytecode, constants))
    checksum = hashlib.sha256(content.encode(errors="replace")).hexdigest()[:16]
    python_version = f"{sys.version_info.major}.{sys.version_info.minor}"
    return f"{checksum}{BYTECODE_SEPARATOR}{python_version}" if collector.bytecode else checksum
