"""The networks that have been compiled for this processor, kept in the user's cache folder.

Compiling takes several seconds, which each start would otherwise pay. The folder may be deleted at any time.
"""

import hashlib
import json
import logging
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch
from platformdirs import user_cache_path
from pydantic import BaseModel, field_serializer

import models
from models.bundle.digests import file_sha256
from models.bundle.draft_manifest import DraftDesign
from models.bundle.manifest import Design
from models.errors import ModelError
from models.inference.runtime.engines.compiled import Mapped, OpenVinoEngine
from models.inference.runtime.engines.interface import Engine, Shape
from models.inference.runtime.networks import stored_tensors

log = logging.getLogger(__name__)

MAX_BYTES = 3 * 2**30
"""Past this, the networks that were used longest ago are deleted."""
_CODE = ("inference/runtime/engines/compile*.py", "inference/suitability.py", "nn/**/*.py", "tasks/**/*.py")
"""The files in `models` that say what a compiled network computes."""
_COMPILER = (sys.executable, "-P", "-W", "ignore", "-m", "models.inference.runtime.engines.compiler")

_loaded: WeakValueDictionary[str, Engine] = WeakValueDictionary()


class CompileRequest(BaseModel):
    """What the compiler needs to know of a network."""

    design: Design | DraftDesign
    weights: Path
    backbone: Path
    part: str
    """The name of the module to compile. Empty for the whole network."""
    shapes: dict[str, Shape]
    """The precisions that are wanted, each with the shape of its batches."""
    files: dict[str, Path] = {}
    """For each precision, where the compiled network is to be written."""

    @field_serializer("design")
    def _without_measurements(self, design: Design | DraftDesign) -> dict[str, Any]:
        """Only what building needs. In training, the rest of a manifest is not known yet, and its limit is infinite."""
        fields = (Design if isinstance(design, Design) else DraftDesign).model_fields
        return design.model_dump(mode="json", include=set(fields), exclude={"suitability": {"maximum_distance"}})

    def names(self) -> dict[str, str]:
        """For each precision, a name that holds a digest of all that the compiled network depends on.

        Bundles that differ only in thresholds share it.
        """
        design = self.design.model_dump(mode="json", include={"task", "backbone", "architecture"})
        digest = hashlib.sha256(json.dumps([_environment(), design, self.part]).encode())
        for name, tensor in sorted(stored_tensors(self.weights).items()):
            digest.update(f"{name}{tensor.shape}{tensor.dtype}".encode() + tensor.float().numpy().tobytes())
        return {one: "-".join([digest.hexdigest()[:32], one, *map(str, shape)]) for one, shape in self.shapes.items()}


def folder() -> Path:
    """Return the folder of the compiled networks."""
    return user_cache_path("wetread") / "compiled"


def engines(request: CompileRequest) -> dict[str, Engine]:
    """Return an engine for each precision. Bundles with the same network share one, which saves its memory."""
    names = request.names()
    found = {one: engine for one, name in names.items() if (engine := _loaded.get(name))}
    files = _files(request, {one: name for one, name in names.items() if one not in found})
    with ThreadPoolExecutor() as side_by_side:
        loaded = side_by_side.map(lambda one: OpenVinoEngine(files[one], request.shapes[one]), files)
    for precision, engine in zip(files, loaded, strict=True):
        found[precision] = _loaded[names[precision]] = engine
    return found


def _files(request: CompileRequest, names: Mapping[str, str]) -> dict[str, Mapped]:
    """The compiled network in each precision. Those that are not in the cache are compiled, and put there."""
    found = {one: content for one, name in names.items() if (content := _read(name)) is not None}
    if missing := [one for one in names if one not in found]:
        log.info("compiling %s for this processor", request.design.name)
        for precision, content in _compile(request, missing).items():
            found[precision] = content
            _keep(names[precision], content)
    return found


def _compile(request: CompileRequest, precisions: Collection[str]) -> dict[str, Mapped]:
    with tempfile.TemporaryDirectory(prefix="wetread-") as scratch:
        files = {precision: Path(scratch, precision) for precision in precisions}
        text = request.model_copy(update={"files": files}).model_dump_json()
        run = subprocess.run(_COMPILER, input=text, capture_output=True, encoding="utf-8")
        if run.returncode:
            cause = run.stderr.strip().rpartition("\n")[2] or f"the compiler ended with {run.returncode}"
            raise ModelError(f"{request.design.name} cannot be loaded: {cause}")
        return {precision: np.memmap(path, mode="c") for precision, path in files.items()}


def _read(name: str) -> Mapped | None:
    """A kept network. Its file's name ends in its digest, so one that is damaged is not used."""
    for path in folder().glob(f"{name}.*"):
        with suppress(OSError):
            if path.suffix == f".{file_sha256(path)}":
                with suppress(OSError):
                    path.touch()
                return np.memmap(path, mode="c")
    return None


def _keep(name: str, content: Mapped) -> None:
    """A file is never written in place, since another process may have it mapped."""
    partial = folder() / uuid.uuid4().hex
    try:
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        content.tofile(partial)
        partial.replace(folder() / f"{name}.{file_sha256(partial)}")
    except OSError as error:
        log.warning("a compiled network cannot be kept, so each start compiles it again: %s", error)
        with suppress(OSError):
            partial.unlink()
    with suppress(OSError):  # Another process may be deleting the same files.
        kept = 0
        for path in sorted(folder().iterdir(), key=lambda path: -path.stat().st_mtime):
            kept += path.stat().st_size
            if kept > MAX_BYTES:
                path.unlink()


@cache
def _environment() -> list[object]:
    """The libraries, the processor's instructions, and a digest of the code that builds and compiles networks."""
    root, code = Path(models.__file__).parent, hashlib.sha256()
    for path in sorted(path for pattern in _CODE for path in root.glob(pattern)):
        code.update(path.read_bytes())
    instructions = sorted(name for name, value in torch.cpu.get_capabilities().items() if value is True)
    return [*map(version, ("openvino", "timm", "torch")), instructions, code.hexdigest()]
