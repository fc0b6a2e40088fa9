"""Timing a feature beside its floor, which is the least that its job needs, and ranking the gaps between the two."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from statistics import median

from benchmarks.speed.turns import TURNS, take_turns
from tests.support.commands import wetread
from worker.cli.common import print_table

LIBRARIES = "typer, sqlalchemy.orm, pydantic_settings, pydicom"
"""What any command on the database has to import."""
_UNNOTICED_SECONDS = 0.1


@dataclass(frozen=True)
class Gap:
    """The seconds that one feature takes, called in one way on one input, and those of its floor."""

    feature: str
    seconds: float
    floor: str
    floor_seconds: float

    @property
    def ratio(self):
        return self.seconds / self.floor_seconds


def timed(call, *arguments):
    """The seconds that a call takes."""
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def gaps(ways, floor, bare, turns=TURNS):
    """A gap for each of the `ways`, which are functions by name. They take turns with `bare`, and medians count."""
    contenders = {name: lambda call=call: timed(call) for name, call in (ways | {floor: bare}).items()}
    seconds = {name: median(each) for name, each in take_turns(contenders, turns).items()}
    return [Gap(name, seconds[name], floor, seconds[floor]) for name in ways]


def command(*arguments, **variables):
    """A function that runs `wetread`, which must succeed."""

    def run():
        ended = wetread(*arguments, env=os.environ | {name: str(value) for name, value in variables.items()})
        assert ended.returncode == 0, ended.stdout + ended.stderr
        return ended

    return run


def python(code):
    """A function that runs some code in a new Python."""
    return lambda: subprocess.run([sys.executable, "-c", code], check=True)


def after_importing(libraries, bare):
    """The floor of a command: a new Python imports the libraries that the job needs, and then `bare` does the job."""
    start = python(f"import {libraries}")
    return lambda: (start(), bare())


def until(condition, seconds=120):
    """Wait for a condition, which is asked often enough for the wait to be timed."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {condition}"
        time.sleep(0.05)


def print_gaps(found):
    """Print gaps in their order."""
    rows = [
        (one.feature, _milliseconds(one.seconds), one.floor, _milliseconds(one.floor_seconds), f"{one.ratio:.1f}")
        for one in found
    ]
    print_table(("", "ms", "floor", "its ms", "ratio"), rows)


def worst(found, count=10):
    """The gaps with the highest ratios, among those that are long enough for a user to notice."""
    noticed = [one for one in found if one.seconds - one.floor_seconds > _UNNOTICED_SECONDS]
    return sorted(noticed, key=lambda one: -one.ratio)[:count]


def _milliseconds(seconds):
    return f"{1000 * seconds:,.{1 if seconds < 0.1 else 0}f}"
