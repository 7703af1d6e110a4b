"""The top-level statements that a name in the user's files depends on, found without running them.

Comments, docstrings, annotations, formatting, file locations and unrelated statements do not count. A script may
therefore define a game and train it, and still change its budget.
"""

import ast
import importlib.util
import symtable
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from lightsearch.config.code import is_installed

type DottedName = tuple[str, ...]

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_ENTRY_POINTS = ("train", "resume", "sweep", "reason", "evaluate", "load")


@dataclass(frozen=True)
class _Import:
    """alias: the name that it binds, or "*". target: what that name stands for. level: the number of leading dots."""

    alias: str
    target: DottedName
    level: int = 0


def _list_imports(tree: ast.AST) -> Iterator[_Import]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                target = tuple(alias.name.split("."))
                yield _Import(alias.asname, target) if alias.asname else _Import(target[0], target[:1])
        elif isinstance(node, ast.ImportFrom):
            module = tuple(node.module.split(".")) if node.module else ()
            for alias in node.names:
                target = module if alias.name == "*" else (*module, alias.name)
                yield _Import(alias.asname or alias.name, target, node.level)


def _list_dotted_names(node: ast.AST) -> Iterator[DottedName]:
    """Yield each name in `node` with the attributes that follow it, as ("np", "random", "seed")."""
    attributes: list[str] = []
    while isinstance(node, ast.Attribute):
        attributes.insert(0, node.attr)
        node = node.value
    if isinstance(node, ast.Name):
        yield node.id, *attributes
    for child in ast.iter_child_nodes(node):
        yield from _list_dotted_names(child)


def _list_global_reads(table: symtable.SymbolTable) -> Iterator[str]:
    is_function = table.get_type() == "function"  # elsewhere a name that is assigned may be read as a global first
    for symbol in table.get_symbols():
        if symbol.is_referenced() and (symbol.is_global() or not is_function):
            yield symbol.get_name()
    for child in table.get_children():
        yield from _list_global_reads(child)


def _list_written_names(node: ast.AST, imported_names: set[str]) -> Iterator[str]:
    """Yield the names that a statement binds or mutates. A call such as `module.train()` mutates nothing."""
    if isinstance(node, _DEFINITIONS):
        yield node.name
        return
    is_call = isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
    root = node.value.func if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) else node
    is_method_call = is_call and isinstance(root, ast.Attribute)
    if is_method_call or isinstance(getattr(node, "ctx", None), ast.Store):
        while isinstance(root, ast.Attribute | ast.Subscript):
            root = root.value
        if isinstance(root, ast.Name) and not (is_method_call and root.id in imported_names):
            yield root.id
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.comprehension):  # its variables are its own
            yield from _list_written_names(child, imported_names)


def _split_conditionals(statements: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Give each statement in an `if` its own copy of the condition, so that it is independent of its neighbours."""
    for statement in statements:
        if isinstance(statement, ast.If):
            for inner in _split_conditionals(statement.body):
                yield ast.If(statement.test, [inner], [])
            for inner in _split_conditionals(statement.orelse):
                yield ast.If(statement.test, [ast.Pass()], [inner])
        else:
            yield statement


def _list_module_level_imports(node: ast.AST) -> Iterator[_Import]:
    if isinstance(node, ast.Import | ast.ImportFrom):
        yield from _list_imports(node)
    elif not isinstance(node, _DEFINITIONS):
        for child in ast.iter_child_nodes(node):
            yield from _list_module_level_imports(child)


def _get_local_names(function: ast.FunctionDef) -> set[str]:
    nodes = list(ast.walk(function))
    names = {node.arg for node in nodes if isinstance(node, ast.arg)}
    names |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    names |= {node.name for node in nodes if isinstance(node, _DEFINITIONS)}
    return names - {name for node in nodes if isinstance(node, ast.Global) for name in node.names}


class _Normaliser(ast.NodeTransformer):
    """Removes docstrings and annotations."""

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, _DEFINITIONS) and ast.get_docstring(node) is not None:
            node.body = node.body[1:] or [ast.Pass()]
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            node.returns = None
        elif isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.AnnAssign) and node.value:
            node = ast.copy_location(ast.Assign([node.target], node.value), node)
        return super().generic_visit(node)


def _list_callees(node: ast.AST) -> Iterator[tuple[str, list[ast.expr]]]:
    """Yield the name and the arguments of each function that a statement calls by name, or decorates with."""
    roots: list[ast.AST] = [node]
    if isinstance(node, _DEFINITIONS):
        roots = [ast.Call(decorator, [], []) for decorator in node.decorator_list]
    for call in (child for root in roots for child in ast.walk(root)):
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Name):
            yield call.func.id, call.args


class _SourceFile:
    """statements: by each top-level name, those that bind or mutate it."""

    def __init__(self, path: Path) -> None:
        try:
            tree = ast.parse(path.read_bytes())
        except OSError, SyntaxError, ValueError:  # deleted, or being edited, since it was imported
            tree = ast.parse("")
        _Normaliser().visit(tree)
        self.imports = list(_list_module_level_imports(tree))
        self._imported_names = {imported.alias for imported in self.imports}
        self._functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
        self.statements: dict[str, list[ast.stmt]] = {}
        for statement in _split_conditionals(tree.body):
            written_names = set(_list_written_names(statement, self._imported_names))
            indirect_names = set(self._list_indirect_writes(statement, set()))
            if indirect_names and not self._starts_run(statement):
                written_names |= indirect_names
            for name in written_names:
                self.statements.setdefault(name, []).append(statement)

    def _starts_run(self, statement: ast.stmt) -> bool:
        """Return whether a statement may start a run, as `main()` does. Its budget is no part of the game."""
        aliases = {imported.alias for imported in self.imports if imported.target[:1] == ("lightsearch",)}
        pending = [statement]
        visited_names: set[str] = set()
        while pending:
            for dotted_name in _list_dotted_names(pending.pop()):
                name = dotted_name[0]
                if name in aliases and dotted_name[-1] in _ENTRY_POINTS:
                    return True
                if name in self._functions and name not in visited_names:
                    visited_names.add(name)
                    pending.append(self._functions[name])
        return False

    def _list_indirect_writes(self, statement: ast.stmt, callers: set[str]) -> Iterator[str]:
        """Yield the names that a statement mutates by calling `setattr` or a function of this file."""
        for name, arguments in _list_callees(statement):
            if name == "setattr" and arguments and isinstance(arguments[0], ast.Name):
                yield arguments[0].id
            function = self._functions.get(name)
            if function is None or name in callers:
                continue
            callers.add(name)
            written_names: set[str] = set()
            for inner in function.body:
                written_names.update(_list_written_names(inner, self._imported_names))
                written_names.update(self._list_indirect_writes(inner, callers))
                if isinstance(inner, ast.FunctionDef):  # as in a decorator with arguments
                    written_names.update(_list_written_names(ast.Module(inner.body, []), self._imported_names))
            callers.remove(name)
            yield from written_names - _get_local_names(function)
            for parameter, argument in zip(function.args.args, arguments, strict=False):
                if parameter.arg in written_names and isinstance(argument, ast.Name):
                    yield argument.id


def _find_user_module(name: str) -> Path | None:
    """Return a top-level module's path without a suffix, or None if it is installed or missing."""
    try:
        spec = None if name == "lightsearch" else importlib.util.find_spec(name)
    except ImportError, ValueError:
        return None
    if spec is None:
        return None
    package_directory = next(iter(spec.submodule_search_locations or []), None)
    if package_directory:
        path = Path(package_directory)
    elif spec.origin and spec.origin.endswith(".py"):
        path = Path(spec.origin).with_suffix("")
    else:
        return None
    return None if is_installed(path.resolve()) else path


class SourceGraph:
    """texts: the normalised source of every name that has been added, and of all that those depend on."""

    def __init__(self) -> None:
        self.texts: set[str] = set()
        self._files: dict[Path, _SourceFile] = {}
        self._visited: set[tuple[Path, DottedName]] = set()

    def add_name(self, path: Path, dotted_name: DottedName) -> None:
        """Add a top-level name of the file at `path`. An empty `dotted_name` stands for all of them."""
        if (path, dotted_name) in self._visited:
            return
        self._visited.add((path, dotted_name))
        if path not in self._files:
            self._files[path] = _SourceFile(path)
        source_file = self._files[path]
        if not dotted_name:
            for name in [*source_file.statements, *(imported.alias for imported in source_file.imports)]:
                self.add_name(path, (name,))
            return
        self._follow_imports(path, source_file.imports, dotted_name)
        if len(dotted_name) > 1 and dotted_name[0] in source_file.statements:
            self.add_name(path, dotted_name[:1])
        elif dotted_name[0] in source_file.statements:
            self._add_statements(path, source_file.statements[dotted_name[0]])

    def _add_statements(self, path: Path, statements: list[ast.stmt]) -> None:
        module = ast.Module(statements, [])
        text = ast.unparse(module)
        self.texts.add(text)
        global_names = set(_list_global_reads(symtable.symtable(text, str(path), "exec")))
        local_imports = list(_list_imports(module))
        for dotted_name in set(_list_dotted_names(module)):
            self._follow_imports(path, local_imports, dotted_name)
            if dotted_name[0] in global_names:
                self.add_name(path, dotted_name)

    def _follow_imports(self, path: Path, imports: list[_Import], dotted_name: DottedName) -> None:
        for imported in imports:
            if imported.alias not in (dotted_name[0], "*"):
                continue
            target = imported.target + (dotted_name if imported.alias == "*" else dotted_name[1:])
            if imported.level:
                self._add_from_module(path.parents[min(imported.level, len(path.parents)) - 1], target)
                continue
            module_path = _find_user_module(target[0])
            if module_path:
                self._add_from_module(module_path, target[1:])
            elif imported.alias != "*":
                self.texts.add(".".join(target))

    def _add_from_module(self, module_path: Path, dotted_name: DottedName) -> None:
        """module_path: a package's directory, or a module's file without its suffix."""
        for path in (module_path / "__init__.py", Path(f"{module_path}.py")):
            if path.is_file():
                self.add_name(path, dotted_name)
                break
        if dotted_name and module_path.is_dir():
            self._add_from_module(module_path / dotted_name[0], dotted_name[1:])
