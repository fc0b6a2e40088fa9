"""A result says in which time zone its dates and times are."""

from datetime import UTC, datetime
from io import BytesIO

import pytest
from pydicom import dcmread

from dicom_node.dataset.header import Header
from dicom_node.results.objects.text_sr import text_document
from dicom_node.results.report import ImageResult, Report
from tests.support.films import film
from tests.support.reports import ALGORITHM


@pytest.mark.parametrize(("stated", "offset"), [("-0330", "-0330"), ("", None), ("CET", None)])
def test_a_result_takes_the_offset_of_its_source_or_else_of_the_machine(stated, offset):
    before = datetime.now(UTC).replace(microsecond=0)
    image = ImageResult(Header(film(TimezoneOffsetFromUTC=stated)), "declined", "it is blank")
    document = text_document(Report(ALGORITHM, [image]))
    result = dcmread(BytesIO(document.content))
    made = datetime.strptime(result.ContentDate + result.ContentTime + result.TimezoneOffsetFromUTC, "%Y%m%d%H%M%S%z")
    assert before <= made <= datetime.now(UTC)
    assert result.TimezoneOffsetFromUTC == (offset or f"{before.astimezone():%z}")
