"""Rules that give an image to a model. They are data: nothing in them is evaluated."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field
from pydicom.datadict import tag_for_keyword

from dicom_node.files import HEADER_END
from dicom_node.header import Header


def _known(keywords: str) -> str:
    for keyword in re.split(r"[|.]", keywords):
        if not keyword or (tag := tag_for_keyword(keyword)) is None:
            raise ValueError(f"{keyword!r} is not a DICOM keyword, such as BodyPartExamined")
        if not 0x00080000 <= tag < HEADER_END:
            raise ValueError(f"a route cannot test {keyword}")
    return keywords


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


Name = Annotated[str, Field(min_length=1)]
AeTitle = Annotated[str, Field(pattern=r"^[!-\[\]-~]([ -\[\]-~]{0,14}[!-\[\]-~])?$")]
AeTitles = Annotated[tuple[AeTitle, ...], BeforeValidator(_listed)]
Keywords = Annotated[str, AfterValidator(_known)]
Patterns = Annotated[tuple[str, ...], BeforeValidator(_listed), Field(min_length=1)]


class Route(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: Name
    model: str
    tags: dict[Keywords, Patterns] = {}
    missing: Annotated[tuple[Keywords, ...], BeforeValidator(_listed)] = ()
    unless: dict[Keywords, Patterns] = {}
    calling_ae: AeTitles = ()
    called_ae: AeTitles = ()
    priority: Annotated[int, Field(ge=0, le=9)] = 5
    destinations: Annotated[tuple[str, ...] | None, BeforeValidator(_listed)] = None
    """None: all of them. Empty: record only."""

    def takes(self, header: Header, calling_ae: str | None = None, called_ae: str | None = None) -> bool:
        return (
            header.skip_reason is None
            and (not self.calling_ae or calling_ae in self.calling_ae)
            and (not self.called_ae or called_ae in self.called_ae)
            and all(_matches(header, *rule) for rule in self.tags.items())
            and not any(_matches(header, keywords, ["*"]) for keywords in self.missing)
            and not any(_matches(header, *rule) for rule in self.unless.items())
        )


def _matches(header: Header, keywords: str, patterns: Iterable[str]) -> bool:
    values = [value.casefold() for keyword in keywords.split("|") for value in header.values(keyword)]
    return any(fnmatchcase(value, pattern.casefold()) for pattern in patterns for value in values)


def no_route_reason(header: Header) -> str:
    return header.skip_reason or "no route takes it"
