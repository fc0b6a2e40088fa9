"""What a test needs from the machine. Without it the test skips, but under CI=true it fails."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
_PATH = os.pathsep.join([os.environ["PATH"], "/usr/sbin", *map(str, Path("/usr/lib/postgresql").glob("*/bin"))])


def lacking(message):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(message)


def program(name, package):
    return shutil.which(name, path=_PATH) or lacking(f"{name} is missing: install the Debian package {package}")


def installed(path, what):
    return path if path.exists() else lacking(f"{path} is missing: install {what}")


def shared_file(name):
    path = ROOT.parent / "shared" / name
    return path if path.exists() else lacking(f"../shared/{name} is missing: docs/architecture.md says what it is")


def shared_data(name):
    return shared_file(f"data/{name}")
