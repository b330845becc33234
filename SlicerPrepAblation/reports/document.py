"""One description of a report's content, from which both its HTML and its PDF are made. All text is plain text."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from SlicerPrepAblation.reports.pages import render_page
from SlicerPrepAblation.reports.slices import Colour, Picture


@dataclass(frozen=True)
class Title:
    """The report's first line, and labelled details such as the date below it."""

    text: str
    details: Sequence[tuple[str, str]] = ()


@dataclass(frozen=True)
class Heading:
    """A section's name, with a quieter note after it."""

    text: str
    note: str = ""


@dataclass(frozen=True)
class Paragraph:
    """Running text. A `lead` stands out, and `fine` is small print."""

    text: str
    style: Literal["lead", "plain", "fine"] = "plain"


@dataclass(frozen=True)
class Notices:
    """Warnings, together in one coloured box."""

    items: Sequence[str]
    title: str = ""


@dataclass(frozen=True)
class Cell:
    """A table's cell that is bold, or begins with a swatch of a colour."""

    text: str
    is_bold: bool = False
    colour: Colour | None = None


@dataclass(frozen=True)
class Table:
    """Rows under an optional header. `align` has an `l` or an `r` for each column.

    The rows of a long table run on in `side_by_side` narrow ones.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]
    align: str
    side_by_side: int = 1

    def pieces(self, limit: int | None = None) -> list[list[list[Cell]]]:
        """Share the first `limit` rows out among the tables that stand side by side."""
        rows = [[Cell(one) if isinstance(one, str) else one for one in row] for row in self.rows[:limit]]
        length = max(-(-len(rows) // self.side_by_side), 1)
        return [rows[start : start + length] for start in range(0, len(rows), length)]


@dataclass(frozen=True)
class Gallery:
    """Square pictures, in rows."""

    pictures: Sequence[Picture]
    per_row: int


@dataclass(frozen=True)
class Field:
    """A labelled line for a person's entry. Without `text` it has room for `lines` of handwriting."""

    label: str
    text: str = ""
    lines: int = 1


@dataclass(frozen=True)
class Columns:
    """Lists of blocks that stand side by side, each with its share of the width."""

    columns: Sequence[Sequence[Block]]
    shares: Sequence[float]


@dataclass(frozen=True)
class PageBreak:
    """Where the PDF begins a new page. It begins none elsewhere: a page that is too full is scaled down."""


Block = Title | Heading | Paragraph | Notices | Table | Gallery | Field | Columns | PageBreak


@dataclass(frozen=True)
class Document:
    """A report. `title` is what a browser's tab and the foot of each page show."""

    title: str
    blocks: Sequence[Block]

    def html(self) -> str:
        """Render it as one self-contained page."""
        return render_page("document.html", document=self)

    def pdf(self) -> bytes:
        """Render it on A4 pages. The same content gives the same bytes. Text that no font can print is refused."""
        from SlicerPrepAblation.reports.pdf import render_pdf  # noqa: PLC0415 (ReportLab is slow to import)

        return render_pdf(self)
