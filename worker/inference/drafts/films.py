"""A study's films as a drafter is given them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dicom_node.dataset.header import Header
from dicom_node.errors import UnreadableError, UnsupportedError
from dicom_node.imaging.films.restoring import restore
from dicom_node.imaging.pixels import decode
from models.bundle.manifest import Preprocessing
from models.inference.predictors import recent_inputs
from models.inference.runtime.drafter import Drafter
from models.inference.runtime.engines.interface import Values
from models.inference.threads.budget import IN_FLIGHT
from worker.inference.readers.single_frame import pixel_values

_LATERAL = ("LL", "RL", "LAT", "LATERAL")
"""The values of View Position (0018,5101) that mean a lateral. LL and RL are the standard's; devices send all four."""


@dataclass(frozen=True)
class Films:
    """The images of one study, for a drafter that follows a classifier with this preprocessing."""

    images: Sequence[tuple[Header, Path]]
    drafter: Drafter
    classified_with: Preprocessing

    def frontal(self, index: int, steps: Sequence[str] | None, input_sha256: str = "") -> Values:
        """The film that the classifier read, restored by the same `steps`.

        If this process has just given it to the classifier, as `input_sha256`, it is not decoded again.
        """
        same = self.classified_with == self.drafter.manifest.preprocessing
        kept = recent_inputs.take(input_sha256) if same else None
        return self._prepared(*self.images[index], steps) if kept is None else kept

    def lateral(self) -> Values | None:
        """The first readable image whose header says that it is a lateral. No model can tell one by its pixels."""
        for header, path in sorted(self.images, key=lambda image: image[0].sop_instance_uid):
            if header.text("ViewPosition").upper() in _LATERAL and not header.for_processing:
                with suppress(UnreadableError, UnsupportedError):
                    return self._prepared(header, path, None)
        return None

    def _prepared(self, header: Header, path: Path, steps: Sequence[str] | None) -> Values:
        """A film is restored if either model does that, so that the drafter can open whatever the classifier read."""
        with IN_FLIGHT.holding(pixel_values(header)), path.open("rb") as stream:
            if not (self.classified_with.restores or self.drafter.manifest.preprocessing.restores):
                return self.drafter.prepared(decode(stream).picture)
            renderings = restore(stream)
            film = first = next(renderings)
            if steps is not None and first.steps != tuple(steps):
                film = next((other for other in renderings if other.steps == tuple(steps)), first)
            return self.drafter.prepared(film.picture)
