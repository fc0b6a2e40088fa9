"""The application that joins DICOM and the models: settings, routes, ledger, jobs, outbox and commands."""

from importlib.metadata import version

VERSION = version("wetread")
