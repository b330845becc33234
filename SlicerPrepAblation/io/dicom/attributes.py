"""Reading the attributes of thousands of DICOM headers quickly.

pydicom spends most of its time on decoding values, and the files of a series repeat nearly all of them. So it parses
each file here as usual, but decodes each distinct value only once.
"""

import functools
from collections.abc import Iterable
from contextlib import suppress
from io import BufferedReader
from pathlib import Path
from typing import Any

import pydicom
from pydicom import uid
from pydicom.charset import convert_encodings
from pydicom.datadict import keyword_dict
from pydicom.dataelem import DataElement, RawDataElement, convert_raw_data_element
from pydicom.filereader import data_element_generator
from pydicom.tag import BaseTag

_PREAMBLE_BYTES = 128
_META_GROUP, _FIRST_GROUP, _PIXEL_GROUP = 0x0002, b"\x08\x00", 0x7FE0
_UNUSUAL_SYNTAXES = (uid.DeflatedExplicitVRLittleEndian, uid.ExplicitVRBigEndian, uid.JPIPHTJ2KReferencedDeflate)
_MAX_CACHED_BYTES = 2048

Element = DataElement | RawDataElement
Encodings = tuple[str, ...]


class Attributes:
    """A read-only view of a data set. The items of a sequence are `Attributes` too."""

    def __init__(self, elements: Iterable[Element], encodings: Encodings = ()) -> None:
        self._elements = {int(element.tag): element for element in elements}
        self._encodings: Encodings = ()
        own = self.get("SpecificCharacterSet")
        self._encodings = tuple(convert_encodings(own)) if own else encodings

    def get(self, keyword_or_tag: str | int) -> Any:  # noqa: ANN401 (its type follows from the attribute)
        """The attribute's value as pydicom decodes it, or `None` if it is absent."""
        element = self._elements.get(keyword_dict.get(keyword_or_tag, keyword_or_tag))  # type: ignore[arg-type]
        if element is None:
            return None
        if isinstance(element, DataElement):
            return _value_of(element, self._encodings)
        tag, vr, length, value, _, is_implicit, is_little, *_ = element
        decode = _decoded if length <= _MAX_CACHED_BYTES else _decoded.__wrapped__
        return decode(int(tag), vr, value, is_implicit, is_little, self._encodings)


def read_attributes(path: Path) -> Attributes | None:
    """Read a file's meta information and header, or return `None` if it is not DICOM. An empty file counts as DICOM."""
    with path.open("rb") as file:
        start = file.read(_PREAMBLE_BYTES + 4)
        if start[_PREAMBLE_BYTES:] == b"DICM":
            with suppress(EOFError, NotImplementedError):  # pydicom's whole reader gets past these.
                if elements := _usual_header(file):
                    return Attributes(elements)
        elif start and not (start.startswith(_FIRST_GROUP) and start[3:4] == b"\x00"):
            return None
    header = pydicom.dcmread(path, stop_before_pixels=True, force=True)
    return Attributes([*header.file_meta.values(), *header.values()])


def _usual_header(file: BufferedReader) -> list[Element] | None:
    """Parse what follows the preamble, if it is little-endian and encoded as its transfer syntax says."""

    def up_to(group: int, *, is_implicit: bool) -> list[Element]:
        return list(data_element_generator(file, is_implicit, True, stop_when=lambda tag, _vr, _: tag >> 16 >= group))

    def is_explicit() -> bool:
        return (vr := file.peek(6)[4:6]).isalpha() and vr.isupper()

    meta = up_to(_META_GROUP + 1, is_implicit=False) if is_explicit() else []
    syntax = Attributes(meta).get("TransferSyntaxUID")
    is_implicit = syntax == uid.ImplicitVRLittleEndian
    if not syntax or syntax in _UNUSUAL_SYNTAXES or is_implicit == is_explicit() or file.peek(2)[:2] != _FIRST_GROUP:
        return None
    return meta + up_to(_PIXEL_GROUP, is_implicit=is_implicit)


@functools.lru_cache(maxsize=4096)
def _decoded(
    tag: int, vr: str | None, value: bytes | None, is_implicit: bool, is_little: bool, encodings: Encodings
) -> object:
    raw = RawDataElement(BaseTag(tag), vr, len(value or b""), value, 0, is_implicit, is_little)
    return _value_of(convert_raw_data_element(raw, encoding=list(encodings) or None), encodings)


def _value_of(element: DataElement, encodings: Encodings) -> object:
    if element.VR == "SQ":
        return [Attributes(item.values(), encodings=encodings) for item in element.value]
    return element.value
