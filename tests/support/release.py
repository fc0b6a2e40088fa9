"""Release 0.1.0, taken from git."""

import subprocess

from tests.support.needs import ROOT, lacking, program

RELEASE = "3cb5ab6"


def unpacked_release(folder):
    """Unpack the release into a new folder, and return that."""
    folder.mkdir()
    archive = subprocess.run([program("git", "git"), "archive", RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        lacking(f"the commit {RELEASE} is missing: use a git clone with its whole history")
    subprocess.run([program("tar", "tar"), "-x"], input=archive.stdout, cwd=folder, check=True)
    return folder
