"""The tasks. Each has a folder with `labels`, `options`, `serving` and `training`, imported only when used."""

from dataclasses import dataclass
from importlib import import_module
from types import ModuleType

from models.errors import ModelError


@dataclass(frozen=True)
class Task:
    package: str
    default_tag: str
    colour: bool = False
    slow: bool = False
    """One study can take many minutes, so each is claimed alone and has the long time limit."""
    recordings: bool = False
    """It reads objects of many frames, and video."""
    classifier: str | None = None
    """Set for a model that writes text: the task whose findings it is held to. It has `studies` for `labels`."""

    def module(self, name: str) -> ModuleType:
        return import_module(f"{self.package}.{name}")


TASKS = {
    "chest": Task("models.chest", default_tag="nih"),
    "chest-report": Task("models.report", default_tag="nih", classifier="chest"),
    "colon": Task("models.colon", default_tag="ebhi", colour=True, slow=True),
    "capsule": Task("models.capsule", default_tag="bleedgen", colour=True, slow=True, recordings=True),
    "skin": Task("models.skin", default_tag="isic", colour=True),
}


def task(name: str) -> Task:
    if name not in TASKS:
        raise ModelError(f"there is no model {name!r}; the models are: {', '.join(TASKS)}")
    return TASKS[name]
