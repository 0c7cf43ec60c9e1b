"""Names of files and classes, as text that can be stored, compared and printed."""

import re
import unicodedata
from collections.abc import Iterable

from thct_jax.formats.labels.example import SPLIT_NAMES

_INVISIBLE = re.compile("[\x00\u00ad\u200b\u200e\u200f\u2060\ufeff]")


def as_unicode(name: str) -> str:
    """Spells out, as \\xe9, the bytes of a file's name that are not UTF-8."""
    return re.sub("[\udc80-\udcff]", lambda byte: f"\\x{ord(byte[0]) - 0xDC00:x}", name)


def tidy(name: str) -> str:
    """Without the differences that nobody can see: spaces, invisible marks and forms of accents."""
    return unicodedata.normalize("NFC", " ".join(_INVISIBLE.sub("", as_unicode(name)).split()))


def split_and_rest(name: str) -> tuple[str | None, str]:
    """Gives ("train", "xsub") for xsub_train. The split is None unless just one is named."""
    words = re.findall(r"[^\W\d_]+|\d+", name.lower())
    found = [SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES]
    rest = "_".join(word for word in words if word not in SPLIT_NAMES)
    return found[0] if len(found) == 1 else None, rest


def some_of(names: Iterable[str], most: int = 5) -> str:
    """The first few names, for a message."""
    names = sorted(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def natural_order(name: str) -> list[tuple[int, str]]:
    """Sorts "9" before "10"."""
    parts = re.split("([0-9]{1,18})", name)
    return [(int(part) if index % 2 else 0, part) for index, part in enumerate(parts)]
