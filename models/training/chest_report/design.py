"""From the options and the training studies to the design of a report bundle, and to its untrained network."""

from collections import defaultdict
from collections.abc import Sequence
from typing import cast

import torch
from pydantic import JsonValue

from models.bundle import backbones
from models.bundle.draft_manifest import DraftDesign, WriterSizes
from models.bundle.folders import Bundle, find_bundle, open_bundle
from models.bundle.manifest import Concept, Preprocessing
from models.errors import ModelError
from models.inference.runtime.networks import load_network
from models.nn.lora import trained_tensors
from models.nn.resnet import ResidualSizes, resnet_name
from models.tasks.chest.labels import NODES
from models.tasks.chest.network import ChestNetwork
from models.tasks.chest_report.language.composed import NOTHING, TERMS, statements
from models.tasks.chest_report.language.labeler import meaning
from models.tasks.chest_report.language.text import MIN_PATIENTS, choose_words, sentences, tokens_of
from models.tasks.chest_report.options import ReportOptions
from models.tasks.chest_report.serving import ServedReport
from models.tasks.chest_report.studies import ReportedStudy
from models.training.recipe import Recipe

_RESIDUAL_PREPROCESSING = Preprocessing(method="upright-trimmed-standardised", side=224, colour=False)


def source_classifier(options: ReportOptions) -> Bundle | None:
    """The chest bundle whose detail branch is copied, or None if the visual network is a residual one."""
    if options.visual != "classifier":
        return None
    bundle = open_bundle(options.classifier) if options.classifier else find_bundle("chest")
    if bundle.manifest.task != "chest" or "patch" not in str(bundle.manifest.architecture.get("detail")):
        raise ModelError(f"{bundle.manifest.name} is not a chest classifier with a vision transformer")
    return bundle


def design_of(
    recipe: Recipe[ReportOptions], chest: Bundle | None, train: Sequence[ReportedStudy], counts: dict[str, int]
) -> DraftDesign:
    """All that the manifest says before training. `counts` has the number of training studies from each source."""
    options = recipe.options
    architecture: dict[str, JsonValue]
    if chest:
        backbone, preprocessing = chest.manifest.backbone, chest.manifest.preprocessing
        architecture = {name: chest.manifest.architecture[name] for name in ("detail", "branch_width")}
        architecture |= {"grid": options.grid, "scores": len(NODES)}
    else:
        backbone, preprocessing = backbones.describe(resnet_name(options.visual)), _RESIDUAL_PREPROCESSING
        architecture = ResidualSizes(adapted_stages=4, rank=None).model_dump()
    return DraftDesign(
        task="chest-report",
        tag=recipe.tag,
        title="Chest report draft",
        site=Concept(code="51185008", meaning="Chest"),
        backbone=backbone,
        architecture=architecture,
        preprocessing=preprocessing,
        training=recipe.record(counts),
        writer=WriterSizes(**options.model_dump(include=set(WriterSizes.model_fields))),
        views=2 if any(study.lateral for study in train) else 1,
        composed=any(study.composed for study in train),
        words=choose_words(((study.group, study.report) for study in train), (NOTHING, *statements(TERMS))),
        sentences=common_sentences(train),
    )


def untrained(design: DraftDesign, chest: Bundle | None) -> ServedReport:
    """The network before training. A borrowed visual network gets the classifier's weights."""
    backbone = backbones.verified(design.backbone)
    served = ServedReport(design, backbone)
    if chest:
        network = cast(ChestNetwork, load_network(chest, backbone).get_submodule("network"))
        served.visual.get_submodule("detail").load_state_dict(trained_tensors(network.detail), strict=False)
        with torch.no_grad():
            # The classifier's fusion and head are both linear. The detail branch is the fusion's first channel.
            served.visual.get_parameter("readout").copy_(network.head.weight @ network.fusion.weight[:, 0])
    return served


def common_sentences(studies: Sequence[ReportedStudy]) -> tuple[str, ...]:
    """The sentences that a bundle keeps: written of several patients, asserting no finding, and with no number.

    Such a sentence names no patient. XXXX marks a word that IU X-Ray's publisher removed.
    """
    patients: dict[tuple[str, ...], set[str]] = defaultdict(set)
    written = {}
    for study in studies:
        for sentence in sentences(study.report):
            patients[tokens_of(sentence)].add(study.group)
            written[tokens_of(sentence)] = sentence
    common = [written[key] for key in sorted(patients) if len(patients[key]) >= MIN_PATIENTS]
    return tuple(sentence for sentence in common if _worth_keeping(sentence))


def _worth_keeping(sentence: str) -> bool:
    if sentence == NOTHING or "XXXX" in sentence:
        return False
    return not meaning(sentence).asserted and not any(map(str.isdigit, sentence))
