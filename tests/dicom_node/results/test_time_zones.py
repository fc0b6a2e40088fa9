"""A result says in which time zone its dates and times are."""

from datetime import UTC, datetime
from io import BytesIO

import pytest
from pydicom import dcmread, uid

from dicom_node.dataset.header import Header
from dicom_node.results.kinds import ObjectKind
from dicom_node.results.objects.common import assemble
from dicom_node.results.report import Stamp
from tests.support.films import film


@pytest.mark.parametrize(("stated", "offset"), [("-0330", "-0330"), ("", None), ("CET", None)])
def test_a_result_takes_the_offset_of_its_source_or_else_of_the_machine(stated, offset):
    before = datetime.now(UTC).replace(microsecond=0)
    document = assemble(
        ObjectKind.TEXT, uid.BasicTextSRStorage, Header(film(TimezoneOffsetFromUTC=stated)), [], "", Stamp()
    )
    result = dcmread(BytesIO(document.content))
    made = datetime.strptime(result.ContentDate + result.ContentTime + result.TimezoneOffsetFromUTC, "%Y%m%d%H%M%S%z")
    assert before <= made <= datetime.now(UTC)
    assert result.TimezoneOffsetFromUTC == (offset or f"{before.astimezone():%z}")
