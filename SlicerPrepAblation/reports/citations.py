"""The publications that a methods paragraph can cite."""

from dataclasses import dataclass
from enum import Enum


@dataclass(frozen=True)
class _Publication:
    """`authors` are as BibTeX lists them. Without a `volume`, `source` is a conference, an archive or an address."""

    authors: str
    year: int
    title: str
    source: str
    volume: int | None = None
    pages: str = ""


class Citation(_Publication, Enum):
    """A publication, which an f-string turns into its citation, such as `(Isensee et al., 2021)`."""

    CARDOSO = (
        "Cardoso, M. J. and others",
        2022,
        "MONAI: An open-source framework for deep learning in healthcare",
        "arXiv:2211.02701",
    )
    FONOV = (
        "Fonov, V. and others",
        2011,
        "Unbiased average age-appropriate atlases for pediatric studies",
        "NeuroImage",
        54,
        "313-327",
    )
    HATAMIZADEH = (
        "Hatamizadeh, A. and others",
        2022,
        "UNETR: Transformers for 3D medical image segmentation",
        "IEEE/CVF Winter Conference on Applications of Computer Vision",
        None,
        "574-584",
    )
    ISENSEE = (
        "Isensee, F. and others",
        2021,
        "nnU-Net: a self-configuring method for deep learning-based biomedical image segmentation",
        "Nature Methods",
        18,
        "203-211",
    )
    JORDAN = (
        "Jordan, K. and others",
        2024,
        "Muon: An optimizer for hidden layers in neural networks",
        "https://kellerjordan.github.io/posts/muon/",
    )
    LI = (
        "Li, H. and others",
        2018,
        "Fully convolutional network ensembles for white matter hyperintensities segmentation in MR images",
        "arXiv:1802.05203",
    )
    LOWEKAMP = ("Lowekamp, B. C. and others", 2013, "The design of SimpleITK", "Frontiers in Neuroinformatics", 7, "45")
    MCKINLEY = (
        "McKinley, R. and others",
        2018,
        "Ensembles of densely-connected CNNs with label-uncertainty for brain tumor segmentation",
        "International MICCAI Brainlesion Workshop",
        None,
        "456-465",
    )
    NYUL = (
        "Nyúl, L. G. and Udupa, J. K.",
        1999,
        "On standardizing the MR image intensity scale",
        "Magnetic Resonance in Medicine",
        42,
        "1072-1081",
    )
    PASZKE = (
        "Paszke, A. and others",
        2019,
        "PyTorch: An imperative style, high-performance deep learning library",
        "Advances in Neural Information Processing Systems",
        32,
    )
    SMITH = (
        "Smith, S. M. and Brady, J. M.",
        1997,
        "SUSAN: a new approach to low level image processing",
        "International Journal of Computer Vision",
        23,
        "45-78",
    )
    TUSTISON = (
        "Tustison, N. J. and others",
        2010,
        "N4ITK: Improved N3 bias correction",
        "IEEE Transactions on Medical Imaging",
        29,
        "1310-1320",
    )

    def __str__(self) -> str:
        surnames = " and ".join(author.partition(",")[0] for author in self.authors.split(" and "))
        return f"({surnames.replace('and others', 'et al.')}, {self.year})"

    @property
    def key(self) -> str:
        """Its name in BibTeX."""
        return f"{self.name.lower()}{self.year}"

    @property
    def in_full(self) -> str:
        """Its entry in a list of references."""
        place = ", ".join(str(part) for part in (self.source, self.volume, self.pages) if part)
        return f"{self.authors.replace('and others', 'et al.')} ({self.year}). {self.title}. {place}."

    @property
    def bibtex(self) -> str:
        """Its entry in a BibTeX file."""
        kind, source = (
            ("article", "journal")
            if self.volume
            else ("inproceedings", "booktitle")
            if self.pages
            else ("misc", "note")
        )
        fields = {
            "author": self.authors.replace("ú", r"{\'u}"),
            "title": f"{{{self.title}}}",
            source: self.source,
            "volume": self.volume,
            "pages": self.pages.replace("-", "--"),
            "year": self.year,
        }
        lines = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items() if value)
        return f"@{kind}{{{self.key},\n{lines}}}\n"


def cited_in(text: str) -> list[Citation]:
    """List the publications that a text cites, in alphabetical order."""
    return [one for one in Citation if str(one) in text]
