"""Telling a fault of the device from a fault of the study, after an error that nobody foresaw."""

import re

import numpy as np

from models.inference.classifier import Classifier
from worker.logs import describe

_OF_THE_DEVICE = re.compile(r"CUDA|cuDNN|CUDNN|CUBLAS|cuBLAS|NCCL|NVIDIA|NVML")


def device_error(error: Exception) -> str | None:
    """The message of the GPU driver or its libraries, if the error is theirs. torch gives most of them no class."""
    first_line = str(error).strip().partition("\n")[0]
    return first_line[:200] if isinstance(error, RuntimeError) and _OF_THE_DEVICE.search(first_line) else None


def failed_self_test(classifier: Classifier) -> str | None:
    """Run the model on a plain gradient. Returns the error, if that fails too."""
    preprocessing = classifier.manifest.preprocessing
    shape = (
        (preprocessing.side, preprocessing.side, 3)
        if preprocessing.colour
        else (preprocessing.side, preprocessing.side)
    )
    gradient = np.linspace(0, 1, np.prod(shape), dtype=np.float32).reshape(shape)
    try:
        classifier.read_batch([gradient])
    except Exception as error:
        return device_error(error) or f"{describe(error)}, on a test picture too"
    return None
