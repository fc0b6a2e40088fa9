"""Finding, checking and writing bundles. A bundle is a folder with a manifest and the trained tensors."""

import hashlib
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from models.bundle import registry
from models.bundle.digests import file_sha256
from models.bundle.draft_manifest import DraftManifest
from models.bundle.manifest import Manifest
from models.errors import ModelError

MANIFEST = "manifest.json"
WEIGHTS = "weights.safetensors"
IMPORTED = "imported."
"""In the weights of an imported bundle, how the names of its own tensors start. The others are those of `like`."""
SHIPPED = Path(__file__).parents[1] / "shipped"


@dataclass(frozen=True)
class Bundle:
    """A bundle on disk, whose weights were checked against its manifest."""

    folder: Path
    manifest: Manifest | DraftManifest
    digest: str
    """The manifest's SHA-256. It identifies the whole bundle, as the manifest holds the other digests."""


class _Named(BaseModel):
    """The one field that is needed to choose the type of a manifest."""

    task: str


def open_bundle(folder: Path) -> Bundle:
    """Read the bundle in a folder. Raises `ModelError` if its manifest is invalid or its weights have changed."""
    try:
        content = (folder / MANIFEST).read_bytes()
        task = registry.task(_Named.model_validate_json(content).task)
        manifest_type = DraftManifest if task.classifier else Manifest
        manifest = manifest_type.model_validate_json(content)
        weights = file_sha256(folder / WEIGHTS)
    except OSError as error:
        raise ModelError(f"{folder} is not a bundle: {error.filename}: {error.strerror}") from error
    except ValidationError as error:
        first = error.errors()[0]
        raise ModelError(f"{folder / MANIFEST}: {'.'.join(map(str, first['loc']))}: {first['msg']}") from error
    if not (isinstance(manifest, Manifest) and manifest.imported):
        registry.shipped_task(manifest.task)  # Its network is built by the code of its task.
    if weights != manifest.weights_sha256:
        raise ModelError(f"{folder / WEIGHTS} is not the file that its manifest names")
    return Bundle(folder, manifest, hashlib.sha256(content).hexdigest())


@contextmanager
def drafting(out: Path) -> Iterator[Path]:
    """Yield a temporary folder to write a bundle in. It is renamed to `out` only if the block succeeds."""
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=out.parent) as parent:
        draft = Path(parent) / out.name
        draft.mkdir()
        yield draft
        draft.rename(out)


def write_manifest(folder: Path, manifest: Manifest | DraftManifest) -> None:
    """Write the manifest into a bundle's folder."""
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=1) + "\n", encoding="utf-8")


def is_folder(model: str) -> bool:
    """Whether a model is given as a folder, and not by name.

    A folder must contain a slash. Otherwise a stray folder named `chest` could replace the shipped bundle.
    """
    return "/" in model


def find_bundle(model: str) -> Bundle:
    """Open the bundle that `model` names: a task, a shipped bundle's `task.tag`, or a folder."""
    if is_folder(model):
        return open_bundle(Path(model))
    name, _, tag = model.partition(".")
    default_tag = registry.shipped_task(name).default_tag
    folder = SHIPPED / f"{name}.{tag or default_tag}"
    if not folder.is_dir():
        raise ModelError(f"no bundle {model!r} is shipped; for a folder of that name, write ./{model}")
    return open_bundle(folder)


def shipped_bundles() -> list[Bundle]:
    """Open every bundle that comes with the package."""
    return [open_bundle(folder) for folder in sorted(SHIPPED.iterdir())]
