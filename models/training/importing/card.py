"""The card: the TOML file in which a site describes its own model. Reading it needs no torch."""

import re
import tomllib
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, ValidationError, model_validator
from pydantic_core import ErrorDetails

from models.bundle import registry
from models.bundle.manifest import STEP, WORD, Concept, Label, NetworkInput, Record, Share
from models.data.layouts.tables import word
from models.errors import ModelError

NOTHING_FOUND = ("no_finding", "normal")
"""The names of an output that means "nothing found". It is never reported, since a result never says so."""


def _task_name(name: str) -> str:
    if not re.fullmatch(WORD, name):
        raise ValueError("a name is up to 24 lower-case letters, digits, - and _")
    if registry.task(name).classifier:
        raise ValueError(f"{name} writes text, and only a classifier can be imported")
    return name


def _label_name(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_]{0,47}", word(name)):
        raise ValueError("a label's name is up to 48 letters from a to z, digits, spaces and _")
    return word(name)


def _one_line(text: str) -> str:
    line = " ".join(text.split())
    if not line:
        raise ValueError("it is empty: fill it in, or leave the key out")
    if re.search(r"[\x00-\x1f\x7f-\x9f\\]", line):
        raise ValueError("DICOM allows no control character and no backslash here")
    return line


def _sayable(text: str) -> str:
    """The text, if a result may show it."""
    if found := re.search(r"\b(normal|absent)\b", text, re.IGNORECASE):
        raise ValueError(f"a result never says {found[0]!r}, so choose another word")
    return text


def _snomed(code: object) -> str:
    if not re.fullmatch(r"[1-9][0-9]{5,17}", str(code).strip()):
        raise ValueError("a SNOMED CT code is 6 to 18 digits; leave it out to get a private code")
    return str(code).strip()


def _threshold(value: float) -> float:
    if not STEP <= value <= 1:
        raise ValueError(f"a threshold is a score from {STEP} to 1, after the activation: not a logit or a percentage")
    return value


def _listed(value: object) -> object:
    return value if isinstance(value, list) else [value]


def _both_sides(size: object) -> object:
    if isinstance(size, list) and len(size) != 2:
        raise ValueError("write it as [height, width]")
    return [size, size] if isinstance(size, int) else size


_Line = Annotated[str, AfterValidator(_one_line)]
_Shown = Annotated[_Line, AfterValidator(_sayable)]
_Code = Annotated[str, BeforeValidator(_snomed)]
_LabelName = Annotated[str, AfterValidator(_label_name)]
_Side = Annotated[int, Field(ge=8, le=4096)]


class CardInput(NetworkInput):
    """The `[input]` table."""

    size: Annotated[tuple[_Side, _Side], BeforeValidator(_both_sides)]
    mean: Annotated[tuple[float, ...], BeforeValidator(_listed)] = (0,)
    std: Annotated[tuple[PositiveFloat, ...], BeforeValidator(_listed)] = (1,)
    field_microns: PositiveFloat | None = Field(default=None, exclude=True)
    """For a model that reads slides: how wide a field of tissue it was trained on."""

    @model_validator(mode="after")
    def _fits_the_picture(self) -> Self:
        for name, values in (("mean", self.mean), ("std", self.std)):
            if len(values) not in (1, self.channels):
                raise ValueError(f"{name} has {len(values)} values, and channels is {self.channels}")
            if max(values) > 1 or min(values) < 0:
                raise ValueError(
                    f"{name} is {list(values)}, but the picture runs from 0 to 1: "
                    "if your pictures ran to 255, divide mean and std by 255"
                )
        return self


class CardLabel(Record):
    """One `[[labels]]` table, which describes one output of the network."""

    name: _LabelName
    meaning: Annotated[_Line, Field(max_length=64)] | None = None
    code: _Code | None = None
    threshold: Annotated[float, Field(strict=True), AfterValidator(_threshold)] | None = None
    report: bool = True

    @property
    def reported(self) -> bool:
        """Whether results have this output as a finding."""
        return self.report and self.name not in NOTHING_FOUND

    @property
    def label(self) -> Label:
        """The finding as a manifest holds it."""
        return Label(
            name=self.name,
            meaning=self.meaning or self.name.replace("_", " ").capitalize(),
            code=self.code or self.name.upper(),
            scheme="SCT" if self.code else "99WETREAD",
            threshold=self.threshold,
        )

    @model_validator(mode="after")
    def _can_be_shown(self) -> Self:
        if self.reported:
            _sayable(self.label.meaning)
        return self


class BodyPart(Concept):
    """The `[body_part]` table."""

    code: _Code
    meaning: Annotated[_Shown, Field(max_length=64)]


class CardExample(Record):
    """One `[[examples]]` table: an image, and the scores that the site's own code gives it."""

    image: str
    scores: Annotated[dict[_LabelName, Share], Field(min_length=1)]


class Card(Record):
    """A whole card. docs/own-models.md explains its keys."""

    name: Annotated[str, AfterValidator(_task_name)]
    title: Annotated[_Shown, Field(max_length=64)] | None = None
    weights: str
    timm: str | None = None
    output: str | None = None
    like: str | None = None
    activation: Literal["sigmoid", "softmax", "none"]
    input: CardInput
    labels: Annotated[tuple[CardLabel, ...], Field(min_length=1)]
    examples: tuple[CardExample, ...] = ()
    body_part: BodyPart | None = None
    credit: _Line = "Not stated."
    caveat: _Shown | None = None

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of the network's outputs, in order."""
        return tuple(label.name for label in self.labels)

    @property
    def findings(self) -> tuple[Label, ...]:
        """The labels that are reported."""
        return tuple(label.label for label in self.labels if label.reported)

    @model_validator(mode="after")
    def _names_its_network(self) -> Self:
        suffix = Path(self.weights).suffix.lower()
        if suffix not in (".onnx", ".safetensors"):
            raise ValueError(
                "weights must be a .onnx or a .safetensors file. A .pt, .pth or .ckpt file is a pickle, "
                "which can run code and is never opened: export it to one of those"
            )
        if suffix == ".safetensors" and not self.timm:
            raise ValueError('a .safetensors file holds no architecture: name it, as in timm = "resnet50"')
        if suffix == ".onnx" and self.timm:
            raise ValueError("an ONNX file holds its own architecture: leave timm out")
        if self.timm and self.output:
            raise ValueError("output is for an ONNX file: leave it out")
        if self.timm and self.activation == "none":
            raise ValueError('a timm network gives logits: activation must be "sigmoid" or "softmax"')
        return self

    @model_validator(mode="after")
    def _labels_are_usable(self) -> Self:
        for what, values in (("name", self.outputs), ("code", [label.code for label in self.findings])):
            if twice := [value for value, count in Counter(values).items() if count > 1]:
                raise ValueError(f"two labels have the {what} {twice[0]}")
        if not self.findings:
            raise ValueError("no label is a finding that can be reported")
        if self.activation == "softmax" and len(self.labels) == 1:
            raise ValueError('softmax of one output is always 1: list every output, or use activation = "sigmoid"')
        if unknown := [name for example in self.examples for name in example.scores if name not in self.outputs]:
            raise ValueError(f"an example has a score for {unknown[0]}, which is not among the labels")
        return self


def read_card(path: Path) -> Card:
    """Read a card. Raises `ModelError` with the first thing that is wrong in it."""
    try:
        return Card.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise ModelError(f"{path} is not UTF-8 text: save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise ModelError(f"{path} is not valid TOML: {error}") from error
    except ValidationError as error:
        # A misspelt key is also a missing one, and says more.
        first = min(error.errors(), key=lambda one: one["type"] != "extra_forbidden")
        raise ModelError(f"{path}: {_explain(first)}") from error


def _explain(error: ErrorDetails) -> str:
    """A validation error in one line. Tables and values of a list count from 1."""
    key = ".".join(str(part + 1 if isinstance(part, int) else part) for part in error["loc"] if part != "[key]")
    if error["type"] == "extra_forbidden":
        misplaced = error["loc"][-1] in Card.model_fields
        return f"unknown key {key}" + (": it belongs above the first table" if misplaced else "")
    if error["type"] == "missing":
        return f"{key} is missing"
    message = error["msg"].removeprefix("Value error, ")
    return f"{key}: {message}" if key else message
