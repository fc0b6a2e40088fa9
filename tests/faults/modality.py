"""A sender that tries each image until it hears success."""

import hashlib
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from tests.support.films import beside, chest, film, saved
from tests.support.servers import storescu


@dataclass(frozen=True)
class Acknowledged:
    study_uid: str
    patient_id: str
    pixels_sha256: str
    poison: bool


class Modality:
    def __init__(self, ports, folder, seed):
        self.acknowledged, self.studies, self.tries = {}, 0, []
        self._ports, self._folder, self._seed = ports, folder, seed
        self._pool, self._sending, self._closed = ThreadPoolExecutor(3), [], threading.Event()

    def release(self, studies, poison=False):
        for _ in range(studies):
            self.studies += 1
            self._sending.append(self._pool.submit(self._send_study, self.studies, poison))

    def idle(self):
        return all(future.done() and future.result() is None for future in self._sending)

    def close(self):
        self._closed.set()
        self._pool.shutdown(cancel_futures=True)

    def _send_study(self, number, poison):
        """One in eight wants a draft too, and one in eight has a second film, which may come after the result."""
        chance = random.Random(f"{self._seed} {number}")
        tags = {"PatientID": f"P{number}", "ImageComments": "poison" if poison else None}
        tags["StudyDate"] = time.strftime("%Y%m%d")
        called = "DRAFT" if chance.random() < 1 / 8 and not poison else "WETREAD"
        self._send(first := film(chest(chance.uniform(0.85, 1.15)), **tags), called, chance)
        if chance.random() < 1 / 8 and not poison:
            time.sleep(chance.uniform(0, 1.5))
            self._send(beside(first, chest(chance.uniform(0.85, 1.15)), **tags), called, chance)

    def _send(self, image, called, chance):
        path = saved(image, self._folder)
        while not self._closed.is_set():
            run = storescu(chance.choice(self._ports), path, called=called, options=["-v"])
            self.tries.append(success := "Received Store Response (Success)" in run.stderr)
            if success:
                pixels = hashlib.sha256(image.PixelData).hexdigest()
                told = Acknowledged(image.StudyInstanceUID, image.PatientID, pixels, "ImageComments" in image)
                self.acknowledged[image.SOPInstanceUID] = told
                break
            time.sleep(0.5)
        path.unlink()
