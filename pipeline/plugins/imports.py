"""Find the modules that a plug-in imports from its own directory, and import them from memory."""

import ast
import sys
from collections.abc import Iterator, Mapping, Sequence
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_loader
from pathlib import Path
from types import ModuleType

from catfit.errors import InputError

MAX_SOURCE_BYTES = 20_000_000


def read_sources(entry: Path) -> dict[str, bytes]:
    """Return the source of the module or package `entry`, and of the siblings that it imports.

    Keys are POSIX paths relative to the parent of `entry`, whose own files come first.

    Raises:
        InputError: The sources exceed `MAX_SOURCE_BYTES`.
        OSError: A file can't be read.
    """
    root, sources, byte_count = entry.parent, {}, 0
    entries = [entry]
    for current in entries:
        for file in sorted(current.rglob("*.py")) if current.is_dir() else [current]:
            if (byte_count := byte_count + file.stat().st_size) > MAX_SOURCE_BYTES:
                raise InputError(f"{entry.name} has over {MAX_SOURCE_BYTES:,} bytes of source")
            sources[file.relative_to(root).as_posix()] = source = file.read_bytes()
            for name in sorted(set(_iter_imported_names(source))):
                entries += [path for path in _find_sibling(root, name) if path not in entries]
    return sources


def _iter_imported_names(source: bytes) -> Iterator[str]:
    """Yield top-level module names. Invalid source has none; loading it reports the error."""
    try:
        tree = ast.parse(source)
    except SyntaxError:
        return
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=aliases):
                yield from (alias.name.partition(".")[0] for alias in aliases)
            case ast.ImportFrom(module=str(name), level=0):
                yield name.partition(".")[0]
            case ast.Call(func=function, args=[ast.Constant(value=str(name)), *_]):
                if ast.unparse(function).endswith(("import_module", "__import__")):
                    yield name.partition(".")[0]


def _find_sibling(root: Path, name: str) -> list[Path]:
    """Return the module or package `name` in `root`, unless an installed one has that name."""
    if not name.isidentifier() or name in {*sys.stdlib_module_names, "catfit"}:
        return []
    paths = [path for path in (root / f"{name}.py", root / name) if path.exists()]
    site_directories = [path for path in sys.path if path.endswith("-packages")]
    return [] if paths and PathFinder.find_spec(name, site_directories) else paths


class _SourceImporter(MetaPathFinder, SourceLoader):  # type: ignore[misc]
    """Import sibling modules from the sources that were hashed, never from disk or bytecode."""

    def __init__(self) -> None:
        self._owners: dict[str, tuple[Path, Mapping[str, bytes]]] = {}  # by top-level name

    def register(self, root: Path, sources: Mapping[str, bytes], names: Sequence[str]) -> None:
        """Serve the top-level modules `names` from `sources`, and unload other versions of them."""
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        for name in names:
            if self._owners.get(name) != (root, sources):
                self._owners[name] = root, sources
                for module_name in [key for key in sys.modules if key.partition(".")[0] == name]:
                    del sys.modules[module_name]

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not (owner := self._owners.get(fullname.partition(".")[0])):
            return None
        if self._find_source_name(fullname):
            return spec_from_loader(fullname, self)
        prefix = f"{fullname.replace('.', '/')}/"
        is_namespace = any(name.startswith(prefix) for name in owner[1])
        return ModuleSpec(fullname, None, is_package=True) if is_namespace else None

    def get_filename(self, fullname: str) -> str:
        root, _ = self._owners[fullname.partition(".")[0]]
        return str(root / self._find_source_name(fullname))

    def get_data(self, path: str) -> bytes:
        for root, sources in self._owners.values():
            if (name := path.removeprefix(f"{root}/")) in sources:
                return sources[name]
        return Path(path).read_bytes()

    def _find_source_name(self, module_name: str) -> str:
        _, sources = self._owners[module_name.partition(".")[0]]
        stem = module_name.replace(".", "/")
        return next((name for name in (f"{stem}/__init__.py", f"{stem}.py") if name in sources), "")


_IMPORTER = _SourceImporter()


def register_siblings(root: Path, sources: Mapping[str, bytes]) -> None:
    """Make the siblings in `sources`, from `read_sources`, importable in this process."""
    _, *names = dict.fromkeys(name.partition("/")[0].removesuffix(".py") for name in sources)
    if names:
        _IMPORTER.register(root, sources, names)
