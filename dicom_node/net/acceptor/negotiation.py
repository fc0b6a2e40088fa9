"""The SOP classes and transfer syntaxes that the listener accepts (PS3.8 section 7.1.1.13)."""

from pydicom import uid
from pynetdicom.presentation import PresentationContext, build_context
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from dicom_node.net.commitment.answers import PUSH_MODEL
from dicom_node.net.peers import PROPOSED_SYNTAXES

_LOSSLESS = (
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.JPEGLosslessSV1,
    uid.JPEGLossless,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.HTJ2KLossless,
    uid.HTJ2KLosslessRPCL,
    uid.RLELossless,
    uid.DeflatedExplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
)
TRANSFER_SYNTAXES = (
    *_LOSSLESS,
    uid.JPEG2000,
    uid.HTJ2K,
    uid.JPEGLSNearLossless,
    uid.JPEGExtended12Bit,
    uid.JPEGBaseline8Bit,
    *uid.MPEGTransferSyntaxes,
)
"""The accepted syntaxes, in order of preference. Lossy ones come last, so we never make a sender compress lossily."""

_SLIDES_AND_VIDEO = (
    uid.VLWholeSlideMicroscopyImageStorage,
    uid.VideoEndoscopicImageStorage,
    uid.VideoMicroscopicImageStorage,
    uid.VideoPhotographicImageStorage,
)
_NOT_READ_BY_FRAME = (uid.DeflatedExplicitVRLittleEndian, uid.ExplicitVRBigEndian)
"""A slide or a recording in one of these syntaxes is declined later, so any other is better."""


def is_supported(sop_class: uid.UID) -> bool:
    """Whether a SOP class is Verification (PS3.4 annex A) or a storage class (PS3.4 annex B).

    A class that has no name in pydicom's dictionary is private, new or long retired. It is taken to be storage.
    """
    if sop_class == Verification or not sop_class.keyword:
        return True
    return sop_class.type == "SOP Class" and "Storage" in sop_class.name and "Commitment" not in sop_class.name


def narrow_contexts(proposed: list[PresentationContext]) -> list[PresentationContext]:
    """Leave only our choice of syntax in each proposed context, and return the contexts for pynetdicom to support.

    pynetdicom has one order of syntaxes for each class, and our choice can differ between two contexts of one class.
    """
    chosen: dict[uid.UID, list[str | uid.UID]] = {}
    for context in proposed:
        sop_class = context.abstract_syntax
        if sop_class and is_supported(sop_class):
            chosen.setdefault(sop_class, [])
            if syntax := _choose_syntax(sop_class, context.transfer_syntax):
                context.transfer_syntax = [syntax]
                chosen[sop_class].append(syntax)
    return [build_context(sop_class, syntaxes) for sop_class, syntaxes in chosen.items()]


def commitment_context() -> PresentationContext:
    """The context in which an archive answers on Storage Commitment. It calls us, but is the SCP (PS3.4 J.3.3)."""
    context = build_context(PUSH_MODEL, list(PROPOSED_SYNTAXES))
    context.scu_role, context.scp_role = False, True
    return context


def _choose_syntax(sop_class: uid.UID, offered: list[uid.UID]) -> uid.UID | None:
    """The sender's first syntax for slides and video, and our first for anything else.

    Slides and video are stored compressed. A sender often cannot make the uncompressed syntaxes that it also offers.
    """
    readable = [syntax for syntax in offered if syntax in TRANSFER_SYNTAXES and syntax not in _NOT_READ_BY_FRAME]
    if readable and (sop_class in _SLIDES_AND_VIDEO or readable[0] in uid.MPEGTransferSyntaxes):
        return readable[0]
    return next((syntax for syntax in TRANSFER_SYNTAXES if syntax in offered), None)
