"""The routes that hold until a site writes its own."""

from pydicom import uid

from worker.routes import Route


def _containing(words: str) -> tuple[str, ...]:
    return tuple(f"*{word}*" for word in words.split())


_RADIOGRAPH = {"Modality": ("CR", "DX", "RG")}
_DESCRIPTIONS = "AnatomicRegionSequence|SeriesDescription|ProtocolName|StudyDescription"
_CHEST = _containing("chest thorax torax tórax torace lung cxr 胸部 흉부 грудной")
_ELSEWHERE = _containing(
    "abdom ankle clavic elbow femur finger foot forearm hand hip humer knee kub neck pelvi shoulder skull spine "
    "tibia wrist"
)

_MICROSCOPY = {"Modality": ("SM", "GM")}
_SPECIMEN = "|".join(
    [
        "BodyPartExamined|AnatomicRegionSequence|PrimaryAnatomicStructureSequence|SeriesDescription",
        "SpecimenDescriptionSequence.PrimaryAnatomicStructureSequence",
        "SpecimenDescriptionSequence.SpecimenShortDescription",
        "SpecimenDescriptionSequence.SpecimenDetailedDescription",
    ]
)
"""Not the study's description: the slides of one colectomy include its lymph nodes."""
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
"""Not any "capsule": joints and kidneys have one."""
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
        missing=("BodyPartExamined",),
    ),
    Route(
        name="chest-unlabelled",
        model="chest",
        tags=_RADIOGRAPH,
        missing=("BodyPartExamined",),
        unless={_DESCRIPTIONS: _ELSEWHERE},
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
