"""From a card and its network to a bundle."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save
from torch import Tensor

from models.bundle import registry
from models.bundle.digests import file_sha256
from models.bundle.folders import (
    IMPORTED,
    WEIGHTS,
    Bundle,
    drafting,
    find_bundle,
    is_folder,
    open_bundle,
    write_manifest,
)
from models.bundle.manifest import (
    NO_BACKBONE,
    Concept,
    ConnectedMean,
    Imported,
    Manifest,
    NetworkInput,
    Preprocessing,
    Scale,
    Suitability,
    SustainedMean,
    Thresholds,
    Training,
)
from models.errors import ModelError
from models.inference.pictures.preprocessing import Picture, prepare
from models.inference.predictors.imported import answer_of, imported_network
from models.inference.runtime.networks import known_pattern, stored_tensors
from models.training.importing import checks
from models.training.importing.card import Card
from models.training.importing.onnx_file import read_onnx
from models.training.importing.timm_weights import read_timm_weights

_ANY_BODY_PART = Concept(code="123037004", meaning="Body structure")


@dataclass(frozen=True)
class Import:
    """A bundle that has just been imported."""

    bundle: Bundle
    heat_maps: bool
    """Whether its network gives heat maps."""


def import_card(
    card: Card, folder: Path, out: Path, tag: str, load: Callable[[Path, Preprocessing], Picture]
) -> Import:
    """Check a card against its network, and write the bundle. The card's paths count from `folder`."""
    like = _like(card, folder)
    guard = _classifier(like) if like else None
    kind = guard or (_classifier(find_bundle(card.name)) if card.name in registry.TASKS else None)
    how, reading = _preprocessing(card, kind), _reading(card, kind)
    assert how.card is not None
    weights = _beside(folder, card.weights)
    tensors, output, own_activation = _read_weights(weights, card)
    imported = Imported(
        timm=card.timm,
        output=output,
        activation=card.activation,
        outputs=card.outputs,
        source_sha256=file_sha256(weights),
        like=guard,
    )
    network = imported_network(imported, how.card, tensors, torch.device("cpu"))
    checks.check_outputs(network, card, how, own_activation)
    for example in card.examples:
        checks.check_example(network, card, example, load(_beside(folder, example.image), how))
    with drafting(out) as draft:
        own = {IMPORTED + name: tensor.contiguous() for name, tensor in tensors.items()}
        (draft / WEIGHTS).write_bytes(save(own | (stored_tensors(like.folder / WEIGHTS) if like else {})))
        manifest = Manifest(
            format=2,
            task=card.name,
            tag=tag,
            title=card.title or card.name,
            site=card.body_part or (kind.site if kind else _ANY_BODY_PART),
            backbone=guard.backbone if guard else NO_BACKBONE,
            architecture={},
            preprocessing=how,
            training=Training(data={}, credit=card.credit, caveat=card.caveat, recipe={}),
            labels=card.findings,
            suitability=guard.suitability if guard else _any_image(how),
            imported=imported,
            weights_sha256=file_sha256(draft / WEIGHTS),
            known_answer=answer_of(network, how),
            thresholds=Thresholds(data="its card", images=0, sensitivity=None),
            figures=(),
            **reading,
        )
        write_manifest(draft, manifest)
        heat_maps = bool(network.heat(prepare(known_pattern(how.colour), how), [0], card.activation))
    return Import(open_bundle(out), heat_maps)


def _beside(folder: Path, name: str) -> Path:
    path = folder / Path(name.replace("\\", "/")).expanduser()
    if not path.is_file():
        raise ModelError(f"there is no file {path}: a card's paths count from its folder")
    return path


def _read_weights(path: Path, card: Card) -> tuple[dict[str, Tensor], str | None, str | None]:
    """The network's tensors. Of an ONNX file, also the name of its output and any activation that it ends in."""
    if card.timm:
        return read_timm_weights(path, card.timm, card), None, None
    file = read_onnx(path, card)
    return file.tensors, file.output, file.activation


def _like(card: Card, folder: Path) -> Bundle | None:
    """The bundle whose guards the card borrows."""
    if card.like is None:
        return None
    try:
        return find_bundle(str((folder / card.like).absolute()) if is_folder(card.like) else card.like)
    except ModelError as error:
        raise ModelError(f"like: {error}") from error


def _classifier(bundle: Bundle) -> Manifest:
    if not isinstance(bundle.manifest, Manifest) or bundle.manifest.imported:
        raise ModelError(f"like: {bundle.manifest.name} has no suitability check of its own to lend")
    return bundle.manifest


def _preprocessing(card: Card, kind: Manifest | None) -> Preprocessing:
    """`kind` is the model whose kind of image the card's model reads, if that is known."""
    if kind and card.name in registry.TASKS and kind.task != card.name:
        raise ModelError(f"in place of {card.name}, like = {card.like!r} would decline every image that it is sent")
    return Preprocessing(
        method="upright-card" if kind and kind.preprocessing.restores else "card",
        side=min(card.input.size),
        colour=kind.preprocessing.colour if kind else card.input.channels == 3,
        grey_too=kind is None and card.input.channels == 3,
        card=NetworkInput(**card.input.model_dump()),
    )


def _reading(card: Card, kind: Manifest | None) -> dict[str, Any]:
    """The manifest's fields that say whether and how slides or recordings are read."""
    microns, rule = card.input.field_microns, kind.study_rule if kind else None
    if isinstance(rule, ConnectedMean | SustainedMean):
        rule = rule.counted  # Its levels were calibrated for other weights.
    if kind is None or kind.scale is None:
        if microns:
            raise ModelError("input.field_microns is for a model that reads slides, as its name or like must say")
        return {"reads": kind.reads, "study_rule": rule} if kind else {}
    if len(card.findings) > 1:
        raise ModelError("a model that reads slides has one finding: give the other labels report = false")
    scale = Scale(field_microns=microns or kind.scale.field_microns, assumed=microns is None)
    return {"reads": kind.reads, "study_rule": rule, "scale": scale}


def _any_image(how: Preprocessing) -> Suitability:
    """The limits of a model with no suitability check. They stop only an icon or a strip."""
    return Suitability(subject="an image for this model", minimum_side=min(how.side // 4, 64), maximum_aspect=20)
