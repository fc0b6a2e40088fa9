"""The interface of an engine."""

import numpy as np
from numpy.typing import NDArray

from models.inference.threads.batcher import BatchWork

Values = NDArray[np.float32]
Shape = tuple[int, int, int, int]
"""Images x channels x height x width."""


class Engine(BatchWork[Values, list[Values]]):
    """A network that is ready to run. For each prepared image it gives one array for each of its outputs."""

    runtime: str
    """The name of the library."""

    def __init__(self, shape: Shape) -> None:
        self.shape, self.size = shape, shape[0]
