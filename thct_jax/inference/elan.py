"""A timeline as a file that ELAN opens, with a tier for each pair of people."""

import datetime
import hashlib
import re
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from thct_jax.errors import UserError
from thct_jax.files import MARK, atomic_write, check_replaceable
from thct_jax.timeline.segment import Segment

_DOCUMENT = {
    "AUTHOR": MARK,
    "FORMAT": "3.0",
    "VERSION": "3.0",
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
}
_TYPE = "default-lt"


def write_elan(path: Path, segments: Sequence[Segment]) -> None:
    check_replaceable(path, _is_untouched, "give another folder to --elan")
    now = datetime.datetime.now().astimezone().isoformat(timespec="seconds")
    document = Element("ANNOTATION_DOCUMENT", _DOCUMENT, DATE=now)
    SubElement(document, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    order, tiers = SubElement(document, "TIME_ORDER"), {}

    def slot(seconds: float | None) -> str:
        if seconds is None:
            raise UserError(f"{path}: ELAN needs times, and the rate is not known. Add --fps=RATE.")
        name = f"ts{len(order) + 1}"
        SubElement(order, "TIME_SLOT", TIME_SLOT_ID=name, TIME_VALUE=str(round(1000 * seconds)))
        return name

    for number, segment in enumerate(segments, 1):
        name = _xml_text(" ".join(["Model labels", *map(str, segment.entities or ())]))
        if name not in tiers:
            tiers[name] = SubElement(document, "TIER", LINGUISTIC_TYPE_REF=_TYPE, TIER_ID=name)
        annotation = SubElement(
            SubElement(tiers[name], "ANNOTATION"),
            "ALIGNABLE_ANNOTATION",
            ANNOTATION_ID=f"a{number}",
            TIME_SLOT_REF1=slot(segment.start_seconds),
            TIME_SLOT_REF2=slot(segment.end_seconds),
        )
        SubElement(annotation, "ANNOTATION_VALUE").text = _xml_text(segment.label)
    SubElement(document, "LINGUISTIC_TYPE", LINGUISTIC_TYPE_ID=_TYPE, TIME_ALIGNABLE="true")
    indent(document)
    content = tostring(document, "UTF-8", xml_declaration=True)
    with atomic_write(path) as temporary:
        temporary.write_bytes(content + b"\n" + _checksum_comment(content))


def _checksum_comment(content: bytes) -> bytes:
    return f"<!-- {MARK} {hashlib.sha256(content).hexdigest()[:16]} -->".encode()


def _is_untouched(path: Path) -> bool:
    """A file that somebody has corrected in ELAN is theirs."""
    content, _, comment = path.read_bytes().rpartition(b"\n")
    return comment == _checksum_comment(content)


def _xml_text(text: str) -> str:
    return re.sub("[\x00-\x1f\ud800-\udfff]", " ", text)
