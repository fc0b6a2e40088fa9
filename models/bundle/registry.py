"""The tasks. Each has a folder with `labels`, `options`, `serving` and `training`, imported only when used."""

from dataclasses import dataclass
from importlib import import_module
from types import ModuleType

from models.errors import ModelError

NARROW_TOLERANCE = 0.02
"""How far a score in bfloat16 or float16 may be from that in float32."""


@dataclass(frozen=True)
class Task:
    package: str
    default_tag: str
    logit_error: float = 0
    """The most that a narrow precision is taken to move a logit. A score that it would move too far is computed again.

    `chest` has none: most films have some middling score, and none was seen to move too far.
    """
    colour: bool = False
    restores: bool = False
    """A new bundle of it learns from radiographs that were put upright and cut to their borders."""
    slow: bool = False
    """One study can take many minutes, so each is claimed alone and has the long time limit."""
    recordings: bool = False
    """It reads objects of many frames, and video."""
    enrols: bool = False
    """It can take on a new class from a few examples."""
    classifier: str | None = None
    """Set for a model that writes text: the task whose findings it is held to. It has `studies` for `labels`."""

    def module(self, name: str) -> ModuleType:
        """A module of the task's folder in `models.tasks`."""
        return import_module(f"models.tasks.{self.package}.{name}")

    def training_module(self, name: str) -> ModuleType:
        """A module of the task's folder in `models.training`."""
        return import_module(f"models.training.{self.package}.{name}")

    def evaluation_module(self, name: str) -> ModuleType:
        """A module of the task's folder in `models.evaluation`. Only a task that writes text has one."""
        return import_module(f"models.evaluation.{self.package}.{name}")


TASKS = {
    "chest": Task("chest", default_tag="nih", restores=True),
    "chest-report": Task("chest_report", default_tag="nih", restores=True, classifier="chest"),
    "colon": Task("colon", default_tag="ebhi", logit_error=0.12, colour=True, slow=True),
    "capsule": Task(
        "capsule", default_tag="bleedgen", logit_error=0.18, colour=True, slow=True, recordings=True, enrols=True
    ),
    "skin": Task("skin", default_tag="isic", logit_error=0.15, colour=True),
}


def task(name: str) -> Task:
    if name not in TASKS:
        raise ModelError(f"there is no model {name!r}; the models are: {', '.join(TASKS)}")
    return TASKS[name]
