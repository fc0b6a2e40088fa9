"""The patient's age at a study, from every place where a header may have it."""

import re
from datetime import date
from statistics import median_low

from dicom_node.dataset.header import Header

_UNITS_A_YEAR = (
    (r"(d|days?|tage?|jours?|d[ií]as?|天|日|일)", 365.25),
    (r"(w|wks?|weeks?|wochen?|sem\w*|周|週|주)", 52.18),
    (r"(m|mos?|mths?|mon\w*|mois|mes\w*|[个ヶか]?月|개월)", 12),
    (r"(|y\w*|y/o|j|jahre?|jaar|a|ans?|años?|anos?|anni|岁|歳|才|세|лет|год\w*)", 1),
)
_EXPOSURE_DATES = (
    "StudyDate",
    "SeriesDate",
    "AcquisitionDate",
    "AcquisitionDateTime",
    "PerformedProcedureStepStartDate",
)
_LATER_DATES = ("ContentDate", "InstanceCreationDate")
"""These can be of an export years afterwards."""
_UNSET_CLOCK = date(1970, 1, 1)


def age_in_years(header: Header) -> float | None:
    """The lower of the stated age and the one by the dates.

    An age of nothing is what anonymisers and worklists write for "unknown". It counts only by the dates, and only
    where no age is stated.
    """
    stated, by_dates = _stated(header.text("PatientAge")), _by_dates(header)
    return min(filter(None, (stated, by_dates)), default=by_dates)


def _stated(text: str) -> float | None:
    """As the standard has it, `045Y`, or as people type it: `5 yrs`, `18 months`, `2y 6m`."""
    if not (parts := re.match(r"(\d+(?:[.,]\d+)?)[\s-]*([^\d\s.,-]*)", text.lower())):
        return None
    number = float(parts[1].replace(",", "."))
    return next((number / count for unit, count in _UNITS_A_YEAR if re.fullmatch(unit, parts[2])), None)


def _by_dates(header: Header) -> float | None:
    """With no date of the study at all, the patient was at most as old as today."""
    if not (born := _date(header, "PatientBirthDate")):
        return None
    for keywords in (_EXPOSURE_DATES, _LATER_DATES):
        days = [day for keyword in keywords if (day := _date(header, keyword)) and born <= day != _UNSET_CLOCK]
        if days:
            return _years_between(born, median_low(days))
    return _years_between(born, date.today()) if born <= date.today() else None


def _date(header: Header, keyword: str) -> date | None:
    """A date and time is cut to its date. A year alone, as some anonymisers leave it, is taken at its middle."""
    digits = re.sub(r"[./-]", "", header.text(keyword))[:8]
    try:
        return date.fromisoformat(digits + "0701" if len(digits) == 4 else digits)
    except ValueError:
        return None


def _years_between(born: date, day: date) -> float:
    whole = day.year - born.year - ((day.month, day.day) < (born.month, born.day))
    return whole or (day - born).days / 366
