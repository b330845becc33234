"""Where in the brain a lesion lies."""

from typing import Literal

from SlicerPrepAblation.core.text import in_words
from SlicerPrepAblation.storage.schema import Schema

Side = Literal["left", "right", "both", "midline"]
Zone = Literal["periventricular", "juxtacortical", "infratentorial", "deep"]


class Place(Schema):
    """A lesion's side, its lobes with the largest share first and, for a scheme that lists lesions, its zone."""

    side: Side
    lobes: tuple[str, ...]
    crosses_midline: bool
    zone: Zone | None = None

    def __str__(self) -> str:
        return f"{'bilateral' if self.side == 'both' else self.side} {in_words(self.lobes)}".strip()
