"""Whether a route may take an object, judged from the little that an archive's C-FIND says of it.

A condition on something that the archive did not say counts as met. So an object is left in the archive only if what
is known of it rules out every route.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

from pydicom import Dataset, uid

from dicom_node.dataset.header import Header
from worker.routing.rules import Route

Attributes = Mapping[str, str]
"""Values by their DICOM keywords. An empty one is unknown."""

STUDY_KEYS = ("StudyDate", "StudyDescription")
SERIES_KEYS = ("Modality", "BodyPartExamined", "SeriesDescription", "ProtocolName", "Manufacturer")
"""What is asked of a study and of a series, for the routes to test."""
_FREE_TEXT = ("StudyDescription", "SeriesDescription", "ProtocolName", "Manufacturer")
USUAL_CLASSES = {
    "CT": uid.CTImageStorage,
    "MR": uid.MRImageStorage,
    "PT": uid.PositronEmissionTomographyImageStorage,
    "US": uid.UltrasoundImageStorage,
    "MG": uid.DigitalMammographyXRayImageStorageForPresentation,
}
"""The class that an object of a large study is taken to have, if the archive never says it. Otherwise a route that
tests only the class would have every scan fetched."""


def attributes_of(match: Header, keywords: Sequence[str]) -> Attributes:
    """What a match says of these keywords."""
    return {keyword: match.text(keyword) for keyword in keywords}


@dataclass(frozen=True)
class Wanted:
    """The routes, as they apply to what one archive sends to our listener."""

    routes: Sequence[Route]
    max_age_days: int | None
    """The site's limit, for routes that have none of their own."""
    calling_ae: str
    called_ae: str

    def study(self, match: Header) -> bool:
        """Whether a route may take any object of a study."""
        modalities, classes = match.values("ModalitiesInStudy"), match.values("SOPClassesInStudy")
        return any(
            self.image({**attributes_of(match, STUDY_KEYS), "Modality": modality, "SOPClassUID": sop_class})
            for modality, sop_class in product(modalities or [""], classes or [""])
        )

    def image(self, attributes: Attributes) -> bool:
        """Whether a route may take an image that has these attributes."""
        known = {keyword: value for keyword, value in attributes.items() if value}
        dataset = Dataset()
        # Without a class, it would not count as an image. This private one stands in for an unknown class.
        dataset.SOPClassUID, dataset.Rows = f"{uid.PYDICOM_ROOT_UID}0", None
        for keyword, value in known.items():
            setattr(dataset, keyword, value)
        header = Header(dataset)
        narrowed = (_narrowed(route, known) for route in self.routes)
        return not all(
            route.objection(header, self.calling_ae, self.called_ae, self.max_age_days) for route in narrowed
        )


def _narrowed(route: Route, known: Attributes) -> Route:
    """The route without the conditions that an unknown attribute could meet."""
    tags = {}
    for keywords, patterns in route.tags.items():
        tested = set(keywords.split("|"))
        # An archive may answer in a character set of its own, and leave out the letters that it lacks.
        may_be_garbled = not tested.isdisjoint(_FREE_TEXT) and not "".join(patterns).isascii()
        if tested.issubset(known) and not may_be_garbled:
            tags[keywords] = patterns
    return route.model_copy(update={"tags": tags})
