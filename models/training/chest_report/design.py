"""From the options and the training studies to an untrained network and what is known of it."""

from collections import defaultdict
from collections.abc import Sequence

from models.bundle import backbones
from models.bundle.draft_manifest import DraftDesign, WriterSizes
from models.bundle.folders import Bundle, find_bundle, open_bundle
from models.bundle.manifest import Concept, Preprocessing
from models.errors import ModelError
from models.inference.runtime.networks import load_network
from models.nn.lora import trained_tensors
from models.nn.resnet import ResidualSizes, resnet_name
from models.tasks.chest_report.language.composed import HEDGED, NOTHING
from models.tasks.chest_report.language.labeler import meaning
from models.tasks.chest_report.language.text import MIN_COUNT, choose_words, sentences, tokens_of
from models.tasks.chest_report.options import Options
from models.tasks.chest_report.serving import Served
from models.tasks.chest_report.studies import Study
from models.training.recipe import Recipe


def lender(options: Options) -> Bundle | None:
    """The classifier whose detail branch is copied, if one is."""
    if options.visual != "classifier":
        return None
    bundle = open_bundle(options.classifier) if options.classifier else find_bundle("chest")
    if bundle.manifest.task != "chest" or "patch" not in str(bundle.manifest.architecture["detail"]):
        raise ModelError(f"{bundle.manifest.name} is not a chest classifier with a vision transformer")
    return bundle


def design_of(recipe: Recipe[Options], train: Sequence[Study], counts: dict[str, int]) -> DraftDesign:
    options, chest = recipe.options, lender(recipe.options)
    own = Preprocessing(method="upright-trimmed-standardised", side=224, colour=False)
    borrowed = chest and {name: chest.manifest.architecture[name] for name in ("detail", "branch_width")}
    return DraftDesign(
        task="chest-report",
        tag=recipe.tag,
        title="Chest report draft",
        site=Concept(code="51185008", meaning="Chest"),
        backbone=chest.manifest.backbone if chest else backbones.describe(resnet_name(options.visual)),
        architecture=borrowed or ResidualSizes(adapted_stages=4, rank=None).model_dump(),
        preprocessing=chest.manifest.preprocessing if chest else own,
        training=recipe.record(counts),
        writer=WriterSizes(**options.model_dump(include=set(WriterSizes.model_fields))),
        views=2 if any(study.lateral for study in train) else 1,
        composed=any(study.composed for study in train),
        words=choose_words(((study.group, study.report) for study in train), (NOTHING, *HEDGED.values())),
        sentences=common_sentences(train),
    )


def untrained(design: DraftDesign, chest: Bundle | None) -> Served:
    served = Served(design, backbones.verified(design.backbone))
    if chest:
        detail = load_network(chest, backbones.verified(design.backbone)).get_submodule("network.detail")
        served.visual.get_submodule("detail").load_state_dict(trained_tensors(detail), strict=False)
    return served


def common_sentences(studies: Sequence[Study]) -> tuple[str, ...]:
    """Those written of several patients, which therefore name none, that assert no finding and hold no number."""
    patients: dict[tuple[str, ...], set[str]] = defaultdict(set)
    written = {}
    for study in studies:
        for sentence in sentences(study.report):
            patients[tokens_of(sentence)].add(study.group)
            written[tokens_of(sentence)] = sentence
    common = (written[key] for key in sorted(patients) if len(patients[key]) >= MIN_COUNT)
    usable = (one for one in common if not meaning(one).asserted and not any(map(str.isdigit, one)))
    return tuple(one for one in usable if one != NOTHING and "XXXX" not in one)
