"""How a builder divides its clips, and how that compares with the official counts."""

import dataclasses

NO_FOLD = -1


@dataclasses.dataclass(frozen=True)
class Members:
    """What one split holds."""

    labels: dict[str, int]  # By clip id, in the split's order.
    official: int | None = None  # The size of the whole split, where it is published.
    missing_ids: list[str] = dataclasses.field(default_factory=list)  # Annotated, without poses.

    @property
    def complete(self) -> bool:
        return self.official in (None, len(self.labels) + len(self.missing_ids))

    def __str__(self) -> str:
        missing = f" + {len(self.missing_ids):,} without poses" if self.missing_ids else ""
        official = "" if self.official is None else f" (official {self.official:,})"
        return f"{len(self.labels):,}{missing}{official}"


Fold = dict[str, Members]  # By split; "train" is required.


@dataclasses.dataclass(frozen=True)
class Protocol:
    """One way to label and split a data set."""

    classes: list[str]
    folds: list[Fold]
    caveats: list[str] = dataclasses.field(default_factory=list)  # Shown beside every result.
    shortfalls: list[str] = dataclasses.field(default_factory=list)  # That no split's size shows.
    # Where the clips are whole recordings: each one's rows of start, end and class, by its id.
    segments: dict[str, list[list[int]]] = dataclasses.field(default_factory=dict)
    # Of a user's data, by clip id: each kind of `data.ties`, and the manifest's fold column.
    ties: dict[str, dict[str, int]] = dataclasses.field(default_factory=dict)
    given_folds: dict[str, int] = dataclasses.field(default_factory=dict)

    def incompleteness(self, fold: Fold) -> str:
        """A sentence on how `fold` differs from the benchmark; empty if it does not."""
        short = [
            f"{split} has {members}" for split, members in fold.items() if not members.complete
        ]
        if not short + self.shortfalls:
            return ""
        return f"Incomplete data, not the benchmark: {'; '.join(short + self.shortfalls)}."


def summarise(protocols: dict[str, Protocol]) -> str:
    """The clips in each split beside the official counts, then every caveat once."""
    rows = {}
    notes = []
    for name, protocol in protocols.items():
        for number, fold in enumerate(protocol.folds):
            title = f"{name}, fold {number}" if len(protocol.folds) > 1 else name
            counts = ", ".join(f"{split} {members}" for split, members in fold.items())
            rows[title] = counts + ("  INCOMPLETE" if protocol.incompleteness(fold) else "")
        notes += [f"Incomplete: {shortfall}." for shortfall in protocol.shortfalls]
        notes += protocol.caveats
    width = max(map(len, rows))
    table = [f"  {title:{width}}  {counts}" for title, counts in rows.items()]
    return "\n".join([*table, *dict.fromkeys(notes)])
