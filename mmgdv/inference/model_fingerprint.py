"""The fingerprint of a model file and of the ``--import`` modules that define its blocks.

The modules are parsed and never executed, because executing them would import PyTorch.
"""

import ast
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

from mmgdv.errors import CheckpointError
from mmgdv.utils.fileio import compute_file_digest
from mmgdv.utils.versioning import compute_fingerprint

_package_fingerprints: dict[str, str] = {}


def compute_model_fingerprint(model_file: Path, imports: Sequence[str]) -> str:
    """Return a hash that changes with ``model_file`` and with the source code of ``imports``."""
    try:
        file_digest = compute_file_digest(model_file)
        return compute_fingerprint(file_digest, list(map(_compute_module_fingerprint, imports)))
    except OSError as error:
        raise CheckpointError(
            f"Cannot read {model_file}: {error.strerror}. Pass a run's best.pth or an ONNX export."
        ) from error


def _compute_module_fingerprint(module_name: str) -> str:
    """Hash the source files of a module's top-level package and of the siblings that it imports.

    An imported package keeps its previous fingerprint, because Python keeps running the old code.
    """
    package = module_name.removesuffix(".py").partition(".")[0]
    if package not in sys.modules or package not in _package_fingerprints:
        digests = sorted(map(compute_file_digest, _find_source_files(package)))
        _package_fingerprints[package] = compute_fingerprint(digests)
    return _package_fingerprints[package]


def _find_source_files(package: str) -> set[Path]:
    """Return the files of ``package`` and of its transitive imports from the same directory."""
    spec = None
    with suppress(ImportError, ValueError):  # The later import reports a missing module.
        spec = PathFinder.find_spec(package, [str(Path.cwd())]) or find_spec(package)
    locations = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    queue, files = [Path(location) for location in locations if location], set[Path]()
    # Siblings in site-packages are third-party libraries, so they are not followed.
    roots = [path.parent for path in queue if not path.parent.name.endswith("-packages")]
    visited = {package, "mmgdv"}
    for path in queue:
        for file in set(filter(Path.is_file, [path, *path.rglob("*.py")])) - files:
            files.add(file)
            names = set(_list_imported_packages(file)) - visited
            visited |= names
            queue += (
                root / f"{name}{suffix}"
                for root in roots
                for name in names
                for suffix in ("", ".py")
            )
    return files


def _list_imported_packages(file: Path) -> Iterator[str]:
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                yield node.module.partition(".")[0]
