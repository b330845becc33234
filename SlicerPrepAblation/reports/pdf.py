"""A document as a PDF. Lengths are points."""

import base64
import functools
import io
import itertools
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple
from xml.sax.saxutils import escape

from PIL import Image
from reportlab import platypus
from reportlab.lib.colors import Color, HexColor, white
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.pdfgen.canvas import Canvas

from SlicerPrepAblation.reports import document as content
from SlicerPrepAblation.reports.lettering import EM_PIXELS, lettered
from SlicerPrepAblation.reports.slices import Picture

MAX_TABLE_ROWS = 120
_MARGIN, _GAP, _COLUMN_GAP, _PICTURE_GAP = 28, 4, 12, 1.5
_INK, _QUIET, _RULE = HexColor("#1c2430"), HexColor("#55606e"), HexColor("#d9dee5")
# ReportLab installs these, and the PDF embeds them.
_REGULAR, _BOLD = "Vera", "VeraBd"


class _Style(NamedTuple):
    size: float
    colour: Color = _INK
    font: str = _REGULAR
    is_right: bool = False


_PLAIN, _FINE = _Style(7.5), _Style(6, _QUIET)


def render_pdf(document: content.Document) -> bytes:
    """Lay a document out on A4 pages, one for each run of blocks between page breaks."""
    _known_letters()
    runs = itertools.groupby(document.blocks, lambda block: isinstance(block, content.PageBreak))
    pages, width, height = (
        [list(run) for is_break, run in runs if not is_break],
        A4[0] - 2 * _MARGIN,
        A4[1] - 2 * _MARGIN,
    )
    canvas = Canvas(file := io.BytesIO(), A4, invariant=True, pageCompression=True, initialFontName=_REGULAR)
    canvas.setTitle(document.title)
    canvas.setAuthor("PrepAblation")
    for number, blocks in enumerate(pages, 1):
        page = _stacked(blocks, width)
        scale = min(height / (needed := page.wrap(width, height)[1]), 1)
        canvas.saveState()
        canvas.translate((A4[0] - width * scale) / 2, A4[1] - _MARGIN)
        canvas.scale(scale, scale)
        page.drawOn(canvas, 0, -needed)
        canvas.restoreState()
        _draw_below(
            canvas, _text(f"{number}/{len(pages)}   {document.title}", _FINE, width), _MARGIN, _MARGIN - 2, width
        )
        canvas.showPage()
    canvas.save()
    return file.getvalue()


@functools.cache
def _known_letters() -> frozenset[str]:
    """Register the fonts, and return the characters that they have."""
    fonts = [TTFont(name, f"{name}.ttf") for name in (_REGULAR, _BOLD)]
    for font in fonts:
        pdfmetrics.registerFont(font)
    return frozenset(map(chr, set.intersection(*(set(font.face.charToGlyph) for font in fonts)))) | {"\n"}


def _text(text: str, style: _Style, width: float) -> platypus.Flowable:
    """Set plain text. If the PDF's font lacks any of its letters, it becomes a picture in another font."""
    text = re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", unicodedata.normalize("NFC", text.replace("\r\n", "\n")))
    if not set(text) <= _known_letters():
        return _Lettering(lettered(text, width / style.size), style)
    form = ParagraphStyle(
        "",
        fontName=style.font,
        fontSize=style.size,
        leading=1.25 * style.size,
        textColor=style.colour,
        alignment=2 * style.is_right,
    )
    return platypus.Paragraph(escape(text).replace("\n", "<br/>"), form)


def _draw_below(canvas: Canvas, flowable: platypus.Flowable, x: float, y: float, width: float) -> None:
    flowable.drawOn(canvas, x, y - flowable.wrap(width, y)[1])


def _grid(rows: list[list], widths: Sequence[float], *styles: tuple, padding: float = 0) -> platypus.Table:
    """Arrange flowables in a table that has no padding, but for `padding` above and below each cell."""
    everywhere = (0, 0), (-1, -1)
    paddings = {"LEFT": 0, "RIGHT": 0, "TOP": padding, "BOTTOM": padding}
    plain: list[tuple] = [("VALIGN", *everywhere, "TOP"), ("FONT", *everywhere, _REGULAR, 1)]
    plain += [(f"{side}PADDING", *everywhere, points) for side, points in paddings.items()]
    return platypus.Table(rows, widths, style=[*plain, *styles], hAlign="LEFT")


def _stacked(blocks: Sequence[content.Block], width: float) -> platypus.Table:
    return _grid([[_block(block, width)] for block in blocks] or [[""]], [width], padding=_GAP / 2)


def _abreast(flowables: list, widths: Sequence[float], gap: float = _COLUMN_GAP) -> platypus.Table:
    return _grid(
        [[cell for one in flowables for cell in (one, "")][:-1]], [w for one in widths for w in (one, gap)][:-1]
    )


def _shared(width: float, shares: Sequence[float], gap: float = _COLUMN_GAP) -> list[float]:
    return [(width - gap * (len(shares) - 1)) * share / sum(shares) for share in shares]


def _block(block: content.Block, width: float) -> platypus.Flowable:
    match block:
        case content.Title(text, details):
            rows = [_text(text, _Style(14, font=_BOLD), width), *_details(details, width)]
            return _grid([[row] for row in rows], [width], padding=1)
        case content.Heading(text, note):
            style = _Style(8.5, font=_BOLD)
            own = min(_width(text, style) + 2, width / 2)
            cells = [_text(text, style, own), _text(note, _Style(6.5, _QUIET), width - own - 6)]
            return _grid(
                [cells],
                [own + 6, width - own - 6],
                ("TOPPADDING", (0, 0), (0, 0), 3),
                ("TOPPADDING", (1, 0), (1, 0), 5),
            )
        case content.Paragraph(text, "lead"):
            return _box([_text(text, _Style(9), width - 14)], width, "#edf2f8", "#2c5c94")
        case content.Paragraph(text, kind):
            return _text(text, _FINE if kind == "fine" else _PLAIN, width)
        case content.Notices(items, title):
            lines = [_text(title, _PLAIN._replace(font=_BOLD), width - 14)] * bool(title)
            return _box(lines + [_text(f"• {item}", _PLAIN, width - 14) for item in items], width, "#fff3dc", "#c77700")
        case content.Table():
            return _tables(block, width)
        case content.Gallery(pictures, per_row):
            side = (width + _PICTURE_GAP) / per_row - _PICTURE_GAP
            cells = [*(_Square(picture, side) for picture in pictures), *[""] * (-len(pictures) % per_row)]
            rows = [
                [_abreast(cells[at : at + per_row], [side] * per_row, _PICTURE_GAP)]
                for at in range(0, len(cells), per_row)
            ]
            return _grid(rows or [[""]], [width], padding=_PICTURE_GAP / 2)
        case content.Field(label, text, lines):
            own = _width(label, _PLAIN) + 8
            entry = _text(text, _PLAIN, width - own) if text else platypus.Spacer(1, 12 * lines)
            line = ("LINEBELOW", (1, 0), (1, 0), 0.5, _QUIET)
            level = ("VALIGN", (0, 0), (0, 0), "TOP" if text else "BOTTOM")
            cells = [_text(label, _Style(7.5, _QUIET), own), entry]
            return _grid([cells], [own, width - own], line, level, padding=2)
        case content.Columns(columns, shares):
            widths = _shared(width, shares)
            return _abreast([_stacked(column, own) for column, own in zip(columns, widths, strict=True)], widths)
    raise ValueError("a page can't break inside columns")


def _width(text: str, style: _Style) -> float:
    """The width of one line of text. A letter that the font lacks is taken to be as wide as it is high."""
    known = "".join(letter for letter in text if letter in _known_letters())
    return pdfmetrics.stringWidth(known, style.font, style.size) + style.size * (len(text) - len(known))


def _details(details: Sequence[tuple[str, str]], width: float) -> list[platypus.Flowable]:
    """Set labelled values in one row, in which the longest wrap if there is no room."""
    texts = [pair for label, text in details for pair in ((label, _Style(8, _QUIET)), (text, _Style(8)))]
    widths = _fitted([_width(*pair) + (14 if at % 2 else 4) for at, pair in enumerate(texts)], width)
    return [_grid([[_text(*pair, own) for pair, own in zip(texts, widths, strict=True)]], widths)] if texts else []


def _fitted(widths: list[float], total: float) -> list[float]:
    """Narrow the widest of some columns until all fit."""
    limit = max(widths, default=0)
    while sum(min(one, limit) for one in widths) > total:
        limit *= 0.98
    return [min(one, limit) for one in widths]


def _box(lines: list[platypus.Flowable], width: float, fill: str, edge: str) -> platypus.Table:
    everywhere = (0, 0), (-1, -1)
    styles = [("BACKGROUND", *everywhere, HexColor(fill)), ("LINEBEFORE", *everywhere, 2.5, HexColor(edge))]
    return _grid([[lines]], [width], *styles, *((f"{s}PADDING", *everywhere, 7) for s in ("LEFT", "RIGHT")), padding=4)


def _tables(table: content.Table, width: float) -> platypus.Flowable:
    widths = _shared(width, [1] * table.side_by_side)
    pieces = [_table(table, rows, widths[0]) for rows in table.pieces(MAX_TABLE_ROWS)]
    result = _abreast(pieces + [""] * (len(widths) - len(pieces)), widths)
    if len(table.rows) <= MAX_TABLE_ROWS:
        return result
    note = f"The other {len(table.rows) - MAX_TABLE_ROWS} rows are in the HTML report."
    return _grid([[result], [_text(note, _FINE, width)]], [width])


def _table(table: content.Table, rows: list[list[content.Cell]], width: float) -> platypus.Table:
    size, gap, swatch = (7.5, 6, 10) if table.side_by_side == 1 else (6, 3, 10)
    rows = [[content.Cell(text) for text in table.header]] * bool(table.header) + rows

    def style(at: int, cell: content.Cell, side: str) -> _Style:
        return _Style(
            size, _QUIET if table.header and not at else _INK, _BOLD if cell.is_bold else _REGULAR, side == "r"
        )

    natural = [
        max(_width(cell.text, style(1, cell, "l")) + swatch * bool(cell.colour) for cell in column) + gap + 1
        for column in zip(*rows, strict=True)
    ]
    widths = _fitted(natural, width)
    widths = [one * width / sum(widths) for one in widths]

    def flowable(at: int, cell: content.Cell, side: str, own: float) -> platypus.Flowable:
        text = _text(cell.text, style(at, cell, side), (own := own - gap) - swatch * bool(cell.colour))
        return _grid([[_Swatch(cell.colour), text]], [swatch, own - swatch]) if cell.colour else text

    cells = [
        [flowable(at, *column) for column in zip(row, table.align, widths, strict=True)] for at, row in enumerate(rows)
    ]
    styles = ("LINEBELOW", (0, 0), (-1, -1), 0.4, _RULE), ("RIGHTPADDING", (0, 0), (-1, -1), gap)
    return _grid(cells, widths, *styles, padding=1.2 if table.side_by_side == 1 else 0.3)


class _Swatch(platypus.Flowable):
    def __init__(self, colour: tuple[int, int, int]) -> None:
        super().__init__()
        self.colour, self.width, self.height = colour, 7, 8

    def draw(self) -> None:
        self.canv.setFillColorRGB(*(channel / 255 for channel in self.colour))
        self.canv.rect(0, 0, 7, 7, stroke=0, fill=1)


class _Lettering(platypus.Flowable):
    def __init__(self, letters: Image.Image, style: _Style) -> None:
        super().__init__()
        self.image = Image.new("RGB", letters.size, style.colour.bitmap_rgb())
        self.image.putalpha(letters)
        self.width, self.height = (pixels * style.size / EM_PIXELS for pixels in letters.size)

    def draw(self) -> None:
        self.canv.drawImage(ImageReader(self.image), 0, 0, self.width, self.height, mask="auto")


class _Square(platypus.Flowable):
    """A picture with its caption, and with the letters of its left and right sides."""

    def __init__(self, picture: Picture, side: float) -> None:
        super().__init__()
        self.picture, self.width, self.height = picture, side, side

    def draw(self) -> None:
        side, picture = self.width, self.picture
        self.canv.drawImage(
            ImageReader(io.BytesIO(base64.b64decode(picture.data_url.partition(",")[2]))), 0, 0, side, side
        )
        letters = _Style(7, white, _BOLD)
        left, right = picture.sides[:1], picture.sides[1:2]
        self._write(picture.caption, _Style(6, white), 0, side)
        self._write(left, letters, 0, side / 2 + 4)
        self._write(right, letters, side - _width(right, letters) - 4, side / 2 + 4)

    def _write(self, text: str, style: _Style, x: float, y: float) -> None:
        """Write on black, below and to the right of a point."""
        if text:
            width = min(_width(text, style) + 4, self.width)
            height = (words := _text(text, style, width - 3)).wrap(width - 3, y)[1]
            self.canv.setFillGray(0)
            self.canv.rect(x, y - height - 1, width, height + 1, stroke=0, fill=1)
            words.drawOn(self.canv, x + 2, y - height - 0.5)
