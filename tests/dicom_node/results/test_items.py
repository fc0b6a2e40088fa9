"""An item that is filled in as bytes is what pydicom would write."""

from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import Dataset

from dicom_node.dataset.encoding import fill, from_bytes, to_bytes
from dicom_node.results.objects.coded_sr.items import CHILDREN, EncodedItem, set_children

WORDS = st.text(st.characters(codec="utf-8", exclude_categories=["Cc"]), max_size=9)


def item(words, children=None):
    return fill(Dataset(), ValueType="TEXT", TextValue=words, ContentSequence=children, GraphicType="POINT")


@settings(max_examples=40, derandomize=True, deadline=None)
@given(WORDS, st.lists(WORDS, max_size=3))
def test_filling_in_bytes_gives_what_pydicom_writes(words, lines):
    blank = EncodedItem.of(item("-", [item("-")]))
    before = blank.content
    children = [blank.children[0].filled(TextValue=line) for line in lines]
    filled = blank.filled(TextValue=words, RelationshipType="CONTAINS", UID=None).holding(CHILDREN, children)
    container = from_bytes(to_bytes(item("root")))
    set_children(container, [filled])

    expected = fill(item(words, list(map(item, lines))), RelationshipType="CONTAINS")
    assert to_bytes(container) == to_bytes(item("root", [expected]))
    assert EncodedItem(blank.elements).content == before
