"""The default routes, which are used until a site writes its own."""

from itertools import product

from pydicom import uid

from worker.routing.rules import Route


def _containing(words: str) -> tuple[str, ...]:
    """Patterns for any value that contains one of the words."""
    return tuple(f"*{word}*" for word in words.split())


def _as_words(words: str) -> tuple[str, ...]:
    """Patterns for any value that has one of the words as a whole word. "Behandlung" must not match "hand"."""
    starts, plurals, ends = ("", "*[!a-z]"), ("", "s"), ("", "[!a-z]*")
    combinations = product(words.split(), plurals, starts, ends)
    return tuple(f"{start}{word}{plural}{end}" for word, plural, start, end in combinations)


_RADIOGRAPH = {"Modality": ("CR", "DX", "RG", "DR")}
_DESCRIPTIONS = "AnatomicRegionSequence|SeriesDescription|ProtocolName|StudyDescription"
_CHEST = _containing("chest thorax torax tórax torace lung cxr 胸部 흉부 грудной")
_ELSEWHERE = (
    *_containing("abdom ankle clavic elbow femur finger forearm humer knee pelvi shoulder skull spine tibia wrist"),
    *_as_words("foot hand hip kub neck"),
)
_OTHER_BODY_PARTS = (
    *_ELSEWHERE,
    *_containing(
        "bladder breast calcane cervic coccyx colon extrem fibula joint kidney lumbar mandib mastoid maxill patella "
        "sacr scapula sinus sternum stomach thigh thumb zygoma"
    ),
    *_as_words("arm face feet head heel jaw leg limb nose orbit radius rib teeth tmj toe ulna upperarm lowerleg"),
)
"""Only a word that is known to mean other anatomy rules a radiograph out. The pixels decide about the rest."""

_MICROSCOPY = {"Modality": ("SM", "GM")}
_SPECIMEN = "|".join(
    [
        "BodyPartExamined|AnatomicRegionSequence|PrimaryAnatomicStructureSequence|SeriesDescription",
        "SpecimenDescriptionSequence.PrimaryAnatomicStructureSequence",
        "SpecimenDescriptionSequence.SpecimenShortDescription",
        "SpecimenDescriptionSequence.SpecimenDetailedDescription",
    ]
)
"""Where a slide names its specimen. The study's description is left out: a colectomy has lymph nodes too."""
_COLON = (*_containing("colon colorect sigmoid cecum caecum rectum"), "rectal*", "* rectal*", "*large intestine*")
_NOT_COLON = _containing(
    "lymph node ganglion metasta liver hepat lung oment periton mesocol pericol mesorect mesenter ileum "
    "stomach gastri esophag duoden colony coloniz colonis"
)

_ENDOSCOPY = {"Modality": ("ES", "XC", "OT")}
_PROCEDURE = "|".join(
    [
        "StudyDescription|SeriesDescription|ProtocolName|PerformedProcedureStepDescription",
        "ProcedureCodeSequence|PerformedProtocolCodeSequence|ManufacturerModelName",
    ]
)
_CAPSULE = (
    *("*capsule?endoscop*", "*capsule?enteroscop*", "*endoscop* capsule*", "*video*capsule*", "*bowel capsule*"),
    *("capsule", "wce", "vce", "sbce", *_containing("kapselendoskop pillcam mirocam endocapsule capsocam navicam")),
)
"""Names of capsule endoscopy. The word "capsule" inside other text is not enough: joints and kidneys have one."""
_OTHER_SCOPES = (
    *_containing("colonoscop coloscop koloskop sigmoidoscop gastroscop gastroskop duodenoscop balloon ercp"),
    *_containing("arthroscop laparoscop bronchoscop cystoscop hysteroscop laryngoscop"),
    *("egd*", "* egd*"),
)

_PHOTOGRAPHS = (
    uid.DermoscopicPhotographyImageStorage,
    uid.VLPhotographicImageStorage,
    uid.SecondaryCaptureImageStorage,
    uid.MultiFrameTrueColorSecondaryCaptureImageStorage,
)

_FILMS = (
    Route(name="chest", model="chest", tags={**_RADIOGRAPH, "BodyPartExamined": _CHEST}),
    Route(
        name="chest-described",
        model="chest",
        tags={**_RADIOGRAPH, _DESCRIPTIONS: _CHEST},
        unless={"BodyPartExamined": _OTHER_BODY_PARTS},
    ),
    Route(
        name="chest-unlabelled",
        model="chest",
        tags=_RADIOGRAPH,
        unless={"BodyPartExamined": _OTHER_BODY_PARTS, _DESCRIPTIONS: _ELSEWHERE},
    ),
    Route(name="chest-called", model="chest", tags=_RADIOGRAPH, called_ae=("WETREAD_CHEST",)),
)

DEFAULT_ROUTES = (
    *_FILMS,
    *(one.model_copy(update={"name": one.name.replace("chest", "draft"), "model": "chest-report"}) for one in _FILMS),
    Route(name="colon", model="colon", tags={**_MICROSCOPY, _SPECIMEN: _COLON}, unless={_SPECIMEN: _NOT_COLON}),
    Route(
        name="colon-called",
        model="colon",
        tags=_MICROSCOPY,
        called_ae=("WETREAD_COLON",),
        unless={_SPECIMEN: _NOT_COLON},
    ),
    Route(
        name="capsule", model="capsule", tags={**_ENDOSCOPY, _PROCEDURE: _CAPSULE}, unless={_PROCEDURE: _OTHER_SCOPES}
    ),
    Route(
        name="capsule-called",
        model="capsule",
        tags=_ENDOSCOPY,
        called_ae=("WETREAD_CAPSULE",),
        unless={_PROCEDURE: _OTHER_SCOPES},
    ),
    Route(name="skin", model="skin", tags={"SOPClassUID": (uid.DermoscopicPhotographyImageStorage,)}),
    Route(name="skin-called", model="skin", tags={"SOPClassUID": _PHOTOGRAPHS}, called_ae=("WETREAD_SKIN",)),
)
