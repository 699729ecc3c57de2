"""Read a plug-in's source, and load it in any process."""

import atexit
import hashlib
import importlib.util
import re
import shutil
import sys
import tempfile
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol, Self

from catfit.config.objects import get_snapshot, is_object_reference
from catfit.errors import CatfitError, InputError, format_unknown_name
from catfit.plugins.imports import read_sources, register_siblings

ENTRY_POINT_GROUP = "catfit.models"
_COMPILATION_ADVICE = (
    "Each value holds many lanes, so use where(), not if; the functions of catfit.authoring, not "
    "NumPy's, max or **; and lanes, not plain numbers, as results. Mark every function @inlined. "
    "See docs/models.md."
)
_COLUMNS_ADVICE = 'List what update reads in the Model, such as columns=("response", "reward").'

_loaded_package_versions: dict[str, str] = {}


def find_registered_models() -> dict[str, str]:
    """Return the `module:name` references that installed packages register, by model name."""
    return {entry.name.lower(): entry.value for entry in entry_points(group=ENTRY_POINT_GROUP)}


class Plugin(Protocol):
    """A user's model or statistic, in a picklable form that any process can load."""

    @property
    def version(self) -> str:
        """A SHA-256 that changes with the plug-in's code."""

    @property
    def file_names(self) -> tuple[str, ...]:
        """The suffixes of the paths that its code has in a traceback."""

    def load(self) -> Any:
        """Return the object, or raise an `InputError`."""


def read_plugin(reference: str) -> Plugin:
    """Return the plug-in that a study names, or raise an `InputError`."""
    return (
        get_snapshot(reference) if is_object_reference(reference) else SourcePlugin.read(reference)
    )


@dataclass(frozen=True)
class SourcePlugin:
    """One object of a file or a package, with all the source that it needs.

    Attributes:
        module: The module's import name, or None for a single file.
        attribute: The object's dotted name within the module.
        root: The directory from which the sources were read.
        sources: File contents by path relative to `root`; see `read_sources`.
    """

    module: str | None
    attribute: str
    root: Path
    sources: dict[str, bytes]

    @classmethod
    def read(cls, reference: str) -> Self:
        """Read the source of `FILE.py:NAME` or `MODULE:NAME`, or raise an `InputError`."""
        location, _, attribute = reference.rpartition(":")
        if not location or not attribute:
            raise InputError(f"write {reference!r} as FILE.py:NAME")
        if location == "__main__":
            raise InputError(
                f"workers cannot import {attribute} from __main__; pass the object itself, or "
                f"save it in FILE.py and name it FILE.py:{attribute}"
            )
        module = None if location.endswith(".py") else location
        entry = _locate_package(module) if module else Path(location)
        try:
            return cls(module, attribute, entry.parent, read_sources(entry))
        except OSError as error:
            raise InputError(f"cannot read {location}: {error.strerror}") from None

    @cached_property
    def version(self) -> str:
        """The SHA-256 of the sources."""
        return hashlib.sha256(repr(self.sources).encode()).hexdigest()

    @property
    def file_names(self) -> tuple[str, ...]:
        return tuple(self.sources)

    def load(self) -> Any:
        """Import the sources and return the object, or raise an `InputError`."""
        register_siblings(self.root, self.sources)
        with translate_plugin_errors([self]):
            module = self._import_package(self.module) if self.module else self._import_file()
        target, owner = module, self.module or next(iter(self.sources))
        for attribute in self.attribute.split("."):
            if not hasattr(target, attribute):
                names = [name for name in dir(target) if not name.startswith("_")]
                raise InputError(format_unknown_name(attribute, names, f"name in {owner}"))
            target, owner = getattr(target, attribute), attribute
        return target

    def _import_file(self) -> ModuleType:
        # The name contains the version, so that an edited file is reimported in a notebook.
        name = f"catfit_plugin_{self.version[:16]}"
        if name not in sys.modules:
            file, source = next(iter(self.sources.items()))
            module = ModuleType(name)
            module.__file__ = str(self._materialize_sources() / file)
            sys.modules[name] = module
            try:
                exec(compile(source, module.__file__, "exec"), vars(module))
            except BaseException:
                del sys.modules[name]
                raise
        return sys.modules[name]

    def _import_package(self, module: str) -> ModuleType:
        package = module.partition(".")[0]
        loaded_version = _loaded_package_versions.get(package, self.version)
        if package in sys.modules and loaded_version != self.version:
            raise InputError(f"{package} has changed since it was imported; restart Python")
        _loaded_package_versions[package] = self.version
        if module not in sys.modules and (directory := self._materialize_sources()) != self.root:
            sys.path.insert(0, str(directory))
        elif module not in sys.modules and str(self.root) not in sys.path:
            sys.path.append(str(self.root))
        return importlib.import_module(module)

    def _materialize_sources(self) -> Path:
        """Return `root` if it holds exactly these sources, or else a temporary copy of them."""
        paths = {self.root / name: source for name, source in self.sources.items()}
        if all(path.is_file() and path.read_bytes() == source for path, source in paths.items()):
            return self.root
        directory = Path(tempfile.mkdtemp(prefix="catfit-plugin-"))
        atexit.register(shutil.rmtree, directory, ignore_errors=True)
        for name, source in self.sources.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_bytes(source)
        return directory


def _locate_package(module: str) -> Path:
    """Return the directory or file of the top-level package of `module`."""
    spec = importlib.util.find_spec(module.partition(".")[0] or module[1:] or "_")
    if not spec or not spec.origin:
        raise InputError(f"there is no module {module!r}; a file's name ends in .py")
    if not spec.origin.endswith(".py"):
        raise InputError(f"module {module!r} has no Python source, so it cannot be a plug-in")
    return Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)


@contextmanager
def translate_plugin_errors(plugins: Iterable[Plugin]) -> Iterator[None]:
    """Turn an exception from the `plugins`' code into an `InputError` with its file and line."""
    try:
        yield
    except CatfitError:
        raise
    except Exception as error:
        files = tuple(name for plugin in plugins for name in plugin.file_names)
        stack = traceback.extract_tb(error.__traceback__)
        frames = [frame for frame in stack if frame.filename.endswith(files)]
        is_from_numba = type(error).__module__.startswith("numba")
        if not (files and (frames or is_from_numba or isinstance(error, SyntaxError))):
            raise
        if is_from_numba:
            raise InputError(_summarize_numba_error(str(error), files)) from error
        location = (
            f"{Path(frames[-1].filename).name}, line {frames[-1].lineno}" if frames else files[0]
        )
        raise InputError(f"{location}: {type(error).__name__}: {error}") from error


def _summarize_numba_error(message: str, files: tuple[str, ...]) -> str:
    """Numba nests one report per call. The last reason and the first location are the innermost."""
    message = re.sub(r"\x1b\[\d+m", "", message)
    locations = [
        f"{Path(file).name}, line {line}"
        for file, line in re.findall(r'File "(.+)", line (\d+)', message)
        if file.endswith(files)
    ]
    reasons = re.findall(
        r">>> .*|(?:Unknown attribute|Untyped global name) '\w+'|Cannot .*", message
    )
    reason = reasons[-1].replace(">>>", "there is no") if reasons else message
    reads_column = re.fullmatch(r"Unknown attribute '(response|extra)'", reason)
    advice = _COLUMNS_ADVICE if reads_column else _COMPILATION_ADVICE
    location = locations[0] if locations else files[0]
    return f"{location} can't be compiled: {reason}. {advice}"
