"""A route: a rule that gives images to a model. It is data, and nothing in it is evaluated as code."""

import re
from collections.abc import Iterator, Sequence
from datetime import date
from fnmatch import translate
from functools import cache
from typing import Annotated, NamedTuple, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field
from pydicom.datadict import tag_for_keyword

from dicom_node.dataset.files import HEADER_END
from dicom_node.dataset.header import Header

_DEFINED_TERMS = {
    "Modality": re.compile(r"[A-Z]{2,8}"),
    "BodyPartExamined": re.compile(r"[A-Z]{2,16}"),
    "ViewPosition": re.compile(r"[A-Z]{2,8}"),
    "SOPClassUID": re.compile(r"1\.2\.840\.10008\.[0-9.]{1,32}"),
}
"""The tags whose values the audit chain may hold, and the form that such a value must have."""


def _known(keywords: str) -> str:
    for keyword in re.split(r"[|.]", keywords):
        if not keyword or (tag := tag_for_keyword(keyword)) is None:
            raise ValueError(f"{keyword!r} is not a DICOM keyword, such as BodyPartExamined")
        if not 0x00080000 <= tag < HEADER_END:
            raise ValueError(f"a route cannot test {keyword}")
    return keywords


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


Listed = BeforeValidator(_listed)
Name = Annotated[str, Field(min_length=1)]
AeTitle = Annotated[str, Field(pattern=r"^[!-\[\]-~]([ -\[\]-~]{0,14}[!-\[\]-~])?$")]
AeTitles = Annotated[tuple[AeTitle, ...], Listed]
Days = Annotated[int, Field(ge=0)]
Keywords = Annotated[str, AfterValidator(_known)]
Patterns = Annotated[tuple[str, ...], Listed, Field(min_length=1)]


class Objection(NamedTuple):
    """Why a route does not take an image, in two wordings."""

    full: str
    """It quotes the header and the route's patterns, so it is not for logs."""
    recorded: str
    """It names the condition that failed, and nothing that could identify a patient. The audit chain holds this."""

    @classmethod
    def plain(cls, text: str) -> Self:
        """An objection that quotes nothing."""
        return cls(text, text)


class Route(BaseModel):
    """One `[[routes]]` table of the settings. docs/settings.md explains its keys."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: Name
    model: str
    tags: dict[Keywords, Patterns] = {}
    missing: Annotated[tuple[Keywords, ...], Listed] = ()
    unless: dict[Keywords, Patterns] = {}
    calling_ae: AeTitles = ()
    called_ae: AeTitles = ()
    max_age_days: Days | None = None
    priority: Annotated[int, Field(ge=0, le=9)] = 5
    destinations: Annotated[tuple[str, ...] | None, Listed] = None
    """None means all of them. With an empty list, results are only recorded."""

    def objection(
        self,
        header: Header,
        calling_ae: str | None = None,
        called_ae: str | None = None,
        max_age_days: int | None = None,
    ) -> Objection | None:
        """The first condition that the image does not meet, or None.

        `max_age_days` is the site's limit. It counts if the route has none of its own.
        """
        limit = max_age_days if self.max_age_days is None else self.max_age_days
        return next(self._objections(header, calling_ae, called_ae, limit), None)

    def _objections(
        self, header: Header, calling_ae: str | None, called_ae: str | None, max_age_days: int | None
    ) -> Iterator[Objection]:
        if header.skip_reason:
            yield Objection.plain(f"it is {header.skip_reason}")
        for role, title, titles in (("from", calling_ae, self.calling_ae), ("to", called_ae, self.called_ae)):
            if titles and title not in titles:
                yield Objection.plain(f"it was not sent {role} {' or '.join(titles)}")
        for keywords, patterns in self.tags.items():
            if not _match(header, keywords, patterns):
                yield _no_match(keywords, patterns, list(_values(header, keywords)))
        ruled_out = [*((keywords, ("*",)) for keywords in self.missing), *self.unless.items()]
        for keywords, patterns in ruled_out:
            if found := _match(header, keywords, patterns):
                keyword, value = found
                yield Objection(
                    f"{keyword} is {value!r}, which the route rules out", f"the route rules out its {_named(*found)}"
                )
        if max_age_days is not None and (age := _age_days(header)) > max_age_days:
            yield Objection(
                f"the study is {age} days old, and the route's limit is {max_age_days}",
                f"the study is more than {max_age_days} days old (max_age_days)",
            )


def _no_match(keywords: str, patterns: tuple[str, ...], found: Sequence[tuple[str, str]]) -> Objection:
    """The objection to an image whose values, if it has any, match none of the patterns."""
    lacks = f"it has no {' or '.join(keywords.split('|'))}"
    wanted = ", ".join(patterns if len(patterns) <= 4 else [*patterns[:4], "..."])
    if not found:
        return Objection(f"{lacks}, and the route wants {wanted}", lacks)
    has = ", ".join(f"{keyword} is {value!r}" for keyword, value in found)
    named = " or ".join(dict.fromkeys(_named(*one) for one in found))
    return Objection(f"{has}, and the route wants {wanted}", f"the route does not take its {named}")


def _named(keyword: str, value: str) -> str:
    """A tag, with its value only if that is a defined term. Any other value may name the patient."""
    form = _DEFINED_TERMS.get(keyword)
    return f"{keyword} {value}" if form and form.fullmatch(value) else keyword


def _age_days(header: Header) -> int:
    return (date.today() - (header.study_date or date.today())).days


def _values(header: Header, keywords: str) -> Iterator[tuple[str, str]]:
    return ((keyword, value) for keyword in keywords.split("|") for value in header.values(keyword))


def _match(header: Header, keywords: str, patterns: tuple[str, ...]) -> tuple[str, str] | None:
    return next((found for found in _values(header, keywords) if _compiled(patterns).match(found[1].casefold())), None)


@cache
def _compiled(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(translate(pattern.casefold()) for pattern in patterns))


def no_route_reason(header: Header) -> str:
    """Why an object that no route takes is not read. It quotes nothing, so it can be recorded."""
    return header.skip_reason or "no route takes it"
