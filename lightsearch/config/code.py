"""Users' own code. A run stores only a reference to it, and never runs a file that the user has not named."""

import importlib.util
import inspect
import os
import re
import sys
import sysconfig
import zlib
from pathlib import Path
from types import ModuleType
from typing import Any

from lightsearch.errors import InputError, describe, unknown

_OBJECT = "python"  # "python:Name" stands for something that no file can rebuild


def is_reference(name: str) -> bool:
    return bool(re.fullmatch(rf"(.+\.py(:\w*)?|{_OBJECT}:\w+)", name))


def is_installed(path: Path) -> bool:
    """Return whether a resolved path belongs to an installed package, the standard library or lightsearch."""
    package_directory = Path(__file__).resolve().parent.parent
    standard_library = Path(sysconfig.get_path("stdlib")).resolve()
    is_in_packages = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return is_in_packages or not {package_directory, standard_library}.isdisjoint(path.parents)


def _module_in(env: str) -> str | None:
    """The module that Gymnasium would import for "gym:MODULE:ID"."""
    return env.split(":")[1] if env.startswith("gym:") and env.count(":") > 1 else None


def import_file(path: Path, name: str | None = None) -> ModuleType:
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    name = name or f"_lightsearch_user_{zlib.crc32(os.fsencode(path)):08x}"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise InputError(f"{path} is not a Python file")
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # for its neighbours; last, so that they shadow nothing
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise InputError(f"importing {path} failed: {describe(error, 'Python')}") from error
    return module


class Code:
    """The files, classes and objects that the user has handed over."""

    def __init__(self, given: Any = None) -> None:
        """given: a path, a module's name, a class or an object; several, in a list, by commas or by setting."""
        self._files: dict[Path, ModuleType | None] = {}
        self._modules: set[str] = set()
        self._objects: list[tuple[str | None, str, Any]] = []  # (the setting that it is for, name, object)
        if isinstance(given, str) and not Path(given).exists():
            given = given.split(",")
        items = given if isinstance(given, list | tuple) else [] if given is None else [given]
        for key, item in given.items() if isinstance(given, dict) else [(None, item) for item in items]:
            if isinstance(item, str) and re.fullmatch(r"[\w.]+(?<!\.py)", item) and not Path(item).is_file():
                self._modules.add(item)
            elif isinstance(item, str | Path):
                self._files[Path(item).expanduser().resolve()] = None
            else:
                self.add(item, key)

    @property
    def file_modules(self) -> set[str]:
        """The names under which the files were imported."""
        return {module.__name__ for module in self._files.values() if module}

    @property
    def module_names(self) -> set[str]:
        """Of all the modules that this code comes from."""
        return self.file_modules | self._modules | {getattr(item, "__module__", "") for _, _, item in self._objects}

    def add(self, item: Any, key: str | None) -> str:
        """Take a class, function or object for the setting `key`, and return its reference."""
        is_definition = inspect.isclass(item) or inspect.isfunction(item)
        name = re.sub(r"\W", "", item.__name__ if is_definition else type(item).__name__)
        self._objects.append((key, name, item))
        module = sys.modules.get(item.__module__) if is_definition else None
        if (path := getattr(module, "__file__", "")).endswith(".py") and getattr(module, name, None) is item:
            return f"{Path(path).resolve()}:{name}"
        return f"{_OBJECT}:{name}"

    def add_reference(self, reference: str) -> str:
        """Take a setting's value from the user. "my_file.py:Name" comes back with an absolute path."""
        if module := _module_in(reference):
            self._modules.add(module)
        if not is_reference(reference):
            return reference
        if reference.endswith((".py", ".py:")):
            raise InputError(f"name the class or function too, as in {reference.rstrip(':')}:MyClass")
        file, _, name = reference.rpartition(":")
        if file == _OBJECT:
            return reference
        self._files.setdefault(path := Path(file).expanduser().resolve())
        return f"{path}:{name}"

    def _module(self, path: Path) -> ModuleType:
        self._files[path] = module = self._files[path] or import_file(path)
        return module

    def resolve(self, reference: str, key: str) -> Any:
        """What the reference in the setting `key` names. The file may have moved or been renamed since."""
        file, _, name = reference.rpartition(":")
        fitting = {
            id(item): item for its_key, its_name, item in self._objects if its_key in (key, None) and its_name == name
        }
        if len(fitting) > 1:
            raise InputError(f"code holds more than one {name}: say which is which, as in code={{{key!r}: ...}}")
        if fitting:
            return fitting.popitem()[1]
        if file == _OBJECT:
            raise InputError(f"this run was given {name} from Python: open it from Python too, with code=[{name}...]")
        namesakes = [path for path in self._files if path.name == re.split(r"[/\\]", file)[-1]]
        for path in [Path(file)] if Path(file) in self._files else namesakes or list(self._files):
            module = self._module(path)
            if hasattr(module, name):
                return getattr(module, name)
            if path in namesakes:
                defined = [
                    key for key, value in vars(module).items() if inspect.isclass(value) or inspect.isfunction(value)
                ]
                raise unknown(f"class or function in {path.name}", name, defined)
        raise InputError(f"this run needs {name} from your own file, which is run only if you name it: add code={file}")


def code_for(run: Any, given: Any) -> Code:
    """The code that the user names, or else that which a run returned by `train` still holds."""
    return run.code if given is None and isinstance(getattr(run, "code", None), Code) else Code(given)


def find_game(env: str, code: Code) -> Any:
    """What `make_rules` or `make_environments` takes for the setting `env`."""
    if (module := _module_in(env)) and module not in code._modules:
        raise InputError(
            f"this run needs the module {module}, which is imported only if you name it: add code={module}"
        )
    return code.resolve(env, "env") if is_reference(env) else env


def files_of(references: list[str]) -> list[str]:
    """The distinct files and modules behind those of `references` that have one."""
    files = (each.rpartition(":")[0] if is_reference(each) else _module_in(each) for each in references)
    return [file for file in dict.fromkeys(files) if file and file != _OBJECT]
