"""What each finding means for the user's work."""

from collections.abc import Iterable
from typing import NamedTuple

from SlicerPrepAblation.research.audit.volume import Findings


class Meaning(NamedTuple):
    """The words for one kind of processing: its title, its adjective, and what follows from it."""

    title: str
    adjective: str
    consequence: str


MEANINGS = {
    "zero_padding": Meaning(
        "Zero-padding",
        "zero-padded",
        "The true resolution is coarser than the voxel size. Larger voxels would hold all that is there, and "
        "undersampling such an image flatters a reconstruction. The step 'unpad' removes what the pixels show.",
    ),
    "lossy_compression": Meaning(
        "Lossy compression",
        "lossily compressed",
        "Noise and fine detail are gone for good. Denoising has little left to do, and reconstruction errors look "
        "smaller than they are. Use the uncompressed originals if they exist.",
    ),
    "skull_stripped": Meaning(
        "Skull stripping",
        "skull-stripped",
        "An arm that strips the skull can show no effect, and one that doesn't says nothing about whole heads.",
    ),
    "resampled": Meaning(
        "Resampling",
        "resampled",
        "The voxel size is not the scanner's. Arms that resample, resize or register can show little of what they "
        "would do for raw scans.",
    ),
    "normalised": Meaning(
        "Intensity normalisation",
        "normalised or reduced to 8 bits",
        "The scanner's scale is lost. N4 and SUSAN's threshold assume that scale, and intensity steps may have "
        "been done already.",
    ),
}


def summary(volumes: Iterable[Findings]) -> list[str]:
    """Say, for each kind of processing that was found, how many volumes have had it and what follows."""
    answers = [findings.answers for findings in volumes]
    sentences = []
    for name, meaning in MEANINGS.items():
        if found := sum(bool(one[name]) for one in answers):
            unknown = sum(one[name] is None for one in answers)
            rest = f", and for {unknown} it can't be told" * bool(unknown)
            sentences.append(
                f"{found} of {len(answers)} volumes had been {meaning.adjective}{rest}. {meaning.consequence}"
            )
    return sentences


def unknowns(volumes: Iterable[Findings]) -> list[str]:
    """Say which kinds of processing were found in no volume, and yet can't be ruled out."""
    answers = [findings.answers for findings in volumes]
    parts = [
        f"{meaning.title.lower()} ({unknown} of {len(answers)})"
        for name, meaning in MEANINGS.items()
        if (unknown := sum(one[name] is None for one in answers)) and not any(one[name] for one in answers)
    ]
    return [f"For some volumes it can't be told whether they have had {', '.join(parts)}."] if parts else []
