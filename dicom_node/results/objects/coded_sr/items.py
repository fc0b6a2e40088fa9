"""Content items of an SR that are kept as bytes, in which single elements can be replaced.

A coded SR has hundreds of items, and only a few values in them differ between studies. pydicom takes four times as long
if it parses and writes each item that holds such a value.
"""

import struct
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from typing import Any, ParamSpec

from pydicom import Dataset
from pydicom.datadict import keyword_dict
from pydicom.dataelem import RawDataElement
from pydicom.encaps import generate_fragments, itemize_fragment
from pydicom.filereader import data_element_generator
from pydicom.tag import BaseTag

from dicom_node.dataset.encoding import encoded, to_bytes
from dicom_node.results.objects.templates import built_once

CHILDREN = "ContentSequence"
_SEQUENCE_START = struct.Struct("<HH2s2xI")
"""What comes before the items of a sequence: its group, its element, "SQ" and its length (PS3.5 7.1.2)."""
_Arguments = ParamSpec("_Arguments")


@dataclass(frozen=True, repr=False)
class EncodedItem:
    """An item of a sequence, in Explicit VR. It never changes, so threads and studies can share it."""

    elements: Mapping[int, bytes]
    """The whole of each element, by its tag."""

    @classmethod
    def of(cls, dataset: Dataset) -> "EncodedItem":
        """Encodes a data set."""
        return cls.from_bytes(to_bytes(dataset))

    @classmethod
    def from_bytes(cls, content: bytes) -> "EncodedItem":
        """Splits a data set in Explicit VR into its elements."""
        stream, elements, start = BytesIO(content), {}, 0
        for element in data_element_generator(stream, is_implicit_VR=False, is_little_endian=True):
            elements[int(element.tag)] = content[start : stream.tell()]
            start = stream.tell()
        return cls(elements)

    @cached_property
    def content(self) -> bytes:
        """The item as a sequence holds it (PS3.5 7.5)."""
        return itemize_fragment(b"".join(self.elements[tag] for tag in sorted(self.elements)))

    @cached_property
    def children(self) -> tuple["EncodedItem", ...]:
        """The items of its Content Sequence."""
        return self._items(CHILDREN)

    @cached_property
    def measured_value(self) -> "EncodedItem":
        """The item that holds the number of a NUM item (PS3.3 C.18.1)."""
        return self._items("MeasuredValueSequence")[0]

    def filled(self, **values: Any) -> "EncodedItem":
        """A copy with these elements, given as for `encoding.fill`."""
        given = {keyword_dict[name]: encoded(**{name: value}) for name, value in values.items() if value is not None}
        return EncodedItem({**self.elements, **given})

    def holding(self, keyword: str, items: Iterable["EncodedItem"]) -> "EncodedItem":
        """A copy in which a sequence has these items."""
        tag, value = keyword_dict[keyword], _joined(items)
        start = _SEQUENCE_START.pack(tag >> 16, tag & 0xFFFF, b"SQ", len(value))
        return EncodedItem({**self.elements, tag: start + value})

    def _items(self, keyword: str) -> tuple["EncodedItem", ...]:
        value = self.elements.get(keyword_dict[keyword], b"")[_SEQUENCE_START.size :]
        return tuple(map(self.from_bytes, generate_fragments(value)))


def item_template(build: Callable[_Arguments, Dataset]) -> Callable[_Arguments, EncodedItem]:
    """Like `templates.template`, for an item that is filled in as bytes."""
    return built_once(build, EncodedItem.from_bytes)


def set_children(container: Dataset, items: Iterable[EncodedItem]) -> None:
    """Gives a container from a template these children, which pydicom then writes as they are."""
    tag, value = BaseTag(keyword_dict[CHILDREN]), _joined(items)
    container[tag] = RawDataElement(tag, "SQ", len(value), value, 0, is_implicit_VR=False, is_little_endian=True)


def _joined(items: Iterable[EncodedItem]) -> bytes:
    return b"".join(item.content for item in items)
