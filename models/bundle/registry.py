"""The tasks, and what must be known of one before any bundle is open. All else is in a bundle's manifest."""

from dataclasses import dataclass
from importlib import import_module
from types import ModuleType

from models.errors import ModelError

NARROW_TOLERANCE = 0.02
"""How far a score in bfloat16 or float16 may be from the score in float32."""


@dataclass(frozen=True)
class Task:
    """One kind of model, such as `chest`. Its code is imported only when it is used, since that loads torch."""

    package: str
    """The name of its folder in `models.tasks` and in `models.training`."""
    default_tag: str
    """The tag of the shipped bundle that the task's name stands for."""
    colour: bool = False
    """Its training images are loaded in colour."""
    restores: bool = False
    """Its training images are radiographs, which are put upright and cut to their borders."""
    slow: bool = False
    """One study can take many minutes, so each is claimed alone and has the long time limit."""
    enrols: bool = False
    """It can take on a new class from a few examples."""
    classifier: str | None = None
    """Set for a model that writes text: the task whose findings the text must agree with."""
    logit_error: float = 0
    """The most that bfloat16 or float16 is taken to move a logit: more than `benchmarks.logit_errors` finds."""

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
    "chest": Task("chest", default_tag="nih", restores=True, logit_error=0.08),
    "chest-report": Task("chest_report", default_tag="nih", restores=True, classifier="chest"),
    "colon": Task("colon", default_tag="ebhi", colour=True, slow=True, logit_error=0.25),
    "capsule": Task("capsule", default_tag="bleedgen", colour=True, slow=True, enrols=True, logit_error=0.35),
    "skin": Task("skin", default_tag="isic", colour=True, logit_error=0.25),
}
_OWN = Task(package="", default_tag="")
"""The task of a site's own model under a new name. It has no code and no shipped bundle."""


def task(name: str) -> Task:
    """The task of that name. Any name that is not in `TASKS` may be a site's own."""
    return TASKS.get(name, _OWN)


def shipped_task(name: str) -> Task:
    """The shipped task of that name. Raises ModelError if there is none."""
    if name not in TASKS:
        raise ModelError(f"there is no model {name!r}; the models are: {', '.join(TASKS)}")
    return TASKS[name]
