"""Telling the machine's fault from the study's, when reading it raised an error that nobody foresaw."""

import re

import numpy as np

from models.inference.classifier import Classifier
from worker.logs import describe

_OF_THE_DEVICE = re.compile(r"CUDA|cuDNN|CUDNN|CUBLAS|cuBLAS|NCCL|NVIDIA|NVML")


def device_error(error: Exception) -> str | None:
    """What the driver or one of its libraries said, if the error is theirs. torch gives most of them no class."""
    first_line = str(error).strip().partition("\n")[0]
    return first_line[:200] if isinstance(error, RuntimeError) and _OF_THE_DEVICE.search(first_line) else None


def failed_self_test(reader: Classifier) -> str | None:
    """The error, if the model cannot read a plain gradient either."""
    how = reader.manifest.preprocessing
    shape = (how.side, how.side, 3) if how.colour else (how.side, how.side)
    gradient = np.linspace(0, 1, np.prod(shape), dtype=np.float32).reshape(shape)
    try:
        reader.read_batch([gradient])
    except Exception as error:
        return device_error(error) or f"{describe(error)}, on a test picture too"
    return None
