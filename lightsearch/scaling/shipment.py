"""An object for another process, with the user's own Python files that it needs."""

import atexit
import inspect
import pickle
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from lightsearch.config.code import Code, import_file, is_installed
from lightsearch.scaling.pickling import serialise_object

_MOST_BYTES = 64 * 2**20


def _imported_files() -> dict[str, tuple[Path, Path]]:
    """For each module of the user's: the folder that it is imported from, and its file."""
    found = {}
    for name, module in list(sys.modules.items()):
        file = inspect.getattr_static(module, "__file__", None)
        is_source = isinstance(file, str) and file.endswith(".py") and name.partition(".")[0] != "lightsearch"
        if is_source and (path := Path(file).resolve()).is_file() and not is_installed(path):
            depth = name.count(".") + (path.name == "__init__.py")
            found[name] = path.parents[min(depth, len(path.parents) - 1)], path
    return found


class Shipment:
    """It carries the files that `code` names or comes from, and those that were imported from beside them."""

    def __init__(self, code: Code, content: Any) -> None:
        files = _imported_files() if code.module_names else {}
        folders = {files[name][0] for name in code.module_names if name in files}
        self._sources: dict[str, dict[str, bytes]] = {str(folder): {} for folder in folders}
        self._named: dict[str, tuple[str, str]] = {}
        for name, (folder, path) in files.items():
            if folder in folders and name != "__main__" and path.stat().st_size <= _MOST_BYTES:
                self._sources[str(folder)][path.relative_to(folder).as_posix()] = path.read_bytes()
                if name in code.file_modules:
                    self._named[name] = str(folder), path.name
        self._content = serialise_object(content)

    def _place(self, original: str) -> Path:
        """The folder itself if this machine has the same files in it, so that data beside them is found."""
        folder, sources = Path(original), self._sources[original]
        try:
            if all((folder / name).read_bytes() == source for name, source in sources.items()):
                return folder
        except OSError:
            pass
        atexit.register(shutil.rmtree, folder := Path(tempfile.mkdtemp(prefix="lightsearch-")), ignore_errors=True)
        for name, source in sources.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(source)
        return folder

    def unpack(self) -> Any:
        places = {original: self._place(original) for original in self._sources}
        moved = {original for original, place in places.items() if str(place) != original}
        sys.path[:] = [entry for entry in sys.path if entry not in moved] + list(map(str, places.values()))
        for name, (original, file) in self._named.items():
            import_file(places[original] / file, name)
        return pickle.loads(self._content)
