"""The patient's age at a study, from every element of a header that can give it."""

import re
from datetime import date
from statistics import median_low

from dicom_node.dataset.header import Header, whole_years

_UNITS_A_YEAR = (
    (r"(d|days?|tage?|jours?|d[ií]as?|天|日|일)", 365.25),
    (r"(w|wks?|weeks?|wochen?|sem\w*|周|週|주)", 52.18),
    (r"(m|mos?|mths?|mon\w*|mois|mes\w*|[个ヶか]?月|개월)", 12),
    (r"(|y\w*|y/o|j|jahre?|jaar|a|ans?|años?|anos?|anni|岁|歳|才|세|лет|год\w*)", 1),
)
"""Patterns for days, weeks, months and years in several languages, each with its number in a year."""
_EXPOSURE_DATES = (
    "StudyDate",
    "SeriesDate",
    "AcquisitionDate",
    "AcquisitionDateTime",
    "PerformedProcedureStepStartDate",
)
_LATER_DATES = ("ContentDate", "InstanceCreationDate")
"""Dates that are used only if there is no exposure date. They can be those of an export years later."""
_UNSET_CLOCK = date(1970, 1, 1)


def age_in_years(header: Header) -> float | None:
    """Return the lower of the stated age and the age by the dates, or None if neither is known.

    Anonymisers and worklists write an age of 0 for "unknown". So a stated 0 is ignored, and a 0 by the dates counts
    only if no age is stated.
    """
    stated, by_dates = _stated(header.text("PatientAge")), _by_dates(header)
    positive = [age for age in (stated, by_dates) if age]
    return min(positive, default=by_dates)


def _stated(text: str) -> float | None:
    """Parse an age in the standard's form, `045Y` (PS3.5 6.2), or as people type it: `5 yrs`, `18 months`, `2y 6m`."""
    parts = re.match(r"(\d+(?:[.,]\d+)?)[\s-]*([^\d\s.,-]*)", text.lower())
    if not parts:
        return None
    number = float(parts[1].replace(",", "."))
    for unit, count in _UNITS_A_YEAR:
        if re.fullmatch(unit, parts[2]):
            return number / count
    return None


def _by_dates(header: Header) -> float | None:
    """Return the age from the birth date and the median date of the study. With no such date, use today's."""
    born = _date(header, "PatientBirthDate")
    if not born:
        return None
    for keywords in (_EXPOSURE_DATES, _LATER_DATES):
        found = [_date(header, keyword) for keyword in keywords]
        days = [day for day in found if day and day >= born and day != _UNSET_CLOCK]
        if days:
            return _years_between(born, median_low(days))
    return _years_between(born, date.today()) if born <= date.today() else None


def _date(header: Header, keyword: str) -> date | None:
    """Parse a date, or the date of a date and time. A year alone, as some anonymisers leave it, means 1 July."""
    digits = re.sub(r"[./-]", "", header.text(keyword))[:8]
    try:
        return date.fromisoformat(digits + "0701" if len(digits) == 4 else digits)
    except ValueError:
        return None


def _years_between(born: date, day: date) -> float:
    """Return the age in completed years, or as a fraction of a year for an infant."""
    years = whole_years(born, day)
    if years == 0:
        return (day - born).days / 366
    return years
