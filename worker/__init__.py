"""The application that joins DICOM and the models. docs/architecture.md follows one study through its folders."""

from importlib.metadata import version

VERSION = version("wetread")
