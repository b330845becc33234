"""Creating a blinded reader study, or a queue of the cases on which two sources disagree (Rebsamen et al. 2019)."""

import random
from collections import Counter

import numpy as np

from SlicerPrepAblation.core.choices import DEFAULT_AGREEMENT
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.label_schemes import TC
from SlicerPrepAblation.core.labels import NOT_ASSESSABLE, RegionKey
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.io.volumes import write_image
from SlicerPrepAblation.research.reader_study.builder import (
    CreatedReview,
    ReviewBuilder,
    ReviewRequest,
    centre_ras,
    new_id,
)
from SlicerPrepAblation.research.reader_study.case_masks import common_box, dice_by_region
from SlicerPrepAblation.research.reader_study.key import Queue
from SlicerPrepAblation.research.reader_study.packet import BOTH, ONLY_FIRST, ONLY_SECOND, Item


def create_study(request: ReviewRequest) -> CreatedReview:
    """Create a blinded reader study, in which every rater rates every source's mask of every case."""
    output, share = request.output.resolve(), request.share.resolve()
    if output.is_relative_to(share) or share.is_relative_to(output):
        raise InputError("The key must be kept from the raters. Choose two folders, neither inside the other.")
    builder, rng = ReviewBuilder(request, "study"), random.SystemRandom()
    by_case: list[list[str]] = []
    counts: Counter[str] = Counter()
    resampled: Counter[str] = Counter()

    with builder.writing() as (packet, private):

        def add(case: Case) -> None:
            if own := builder.masks_of(case):
                scans, names, _ = builder.pack(own, packet, private)
                for source, name in names.items():
                    centre = centre_ras(own.masks[source].main_region(), own.scans.grid)
                    packet.items[name] = Item(scans, list(own.scans.sequences), {"": name}, centre)
                    builder.items[name] = case.name
                by_case.append(list(names.values()))
                counts.update(list(names))
                resampled.update(own.resampled)

        builder.each("Preparing", rng.sample(request.cases, len(request.cases)), add)
        builder.refuse_if_empty(len(by_case))
        for source in request.sources:
            if not counts[source.name]:
                cause = next(iter(builder.failures), "Check that it calls the cases as the cohort does.")
                raise InputError(f"The source '{source.name}' has no usable mask for any case. {cause}")
            if counts[source.name] < len(request.cases):
                builder.notices.append(
                    f"'{source.name}' has masks for {counts[source.name]} of the {len(request.cases)} cases."
                )
        builder.notices += [
            f"{count} of the masks of '{source}' had to be resampled. Raters may know them by their edges."
            for source, count in resampled.items()
        ]
        packet.orders.update({rater: shuffled_order(by_case, rng) for rater in request.raters})
        return builder.write_key(packet, private)


def shuffled_order(items_by_case: list[list[str]], rng: random.Random) -> list[str]:
    """Shuffle items in rounds that show each case at most once, so that no mask follows another of its case.

    Each case deals its items to the rounds by lot, so that a place in the order says nothing of the source.
    """
    rounds: list[list[tuple[int, str]]] = [[] for _ in range(max(map(len, items_by_case)))]
    for case, items in enumerate(items_by_case):
        for item, dealt in zip(items, rng.sample(rounds, len(items)), strict=True):
            dealt.append((case, item))
    order: list[tuple[int, str]] = []
    for dealt in rounds:
        rng.shuffle(dealt)
        order += dealt[::-1] if order and dealt[0][0] == order[-1][0] else dealt
    return [item for _, item in order]


def create_queue(
    request: ReviewRequest, region: RegionKey | None = None, below: float = DEFAULT_AGREEMENT
) -> CreatedReview:
    """Queue the cases whose two masks have a Dice under `below` in `region`, the worst first and not blinded."""
    if len(request.sources) != 2:
        raise InputError(f"A queue compares two sources, not {len(request.sources)}. Give two.")
    if not 0 < below <= 1:
        raise InputError(f"The threshold is {below:g}. Give it in Dice, between 0 and 1, such as 0.8.")
    if request.output.resolve().is_relative_to(request.share.resolve()):
        raise InputError("The raters' folder can't be or hold the key's. Choose another.")
    builder = ReviewBuilder(request, "queue")
    regions = {key.casefold(): key for key in builder.scheme.region_keys}
    region = region or (TC if TC in regions.values() else builder.scheme.region_keys[0])
    if not (chosen := regions.get(region.casefold(), "")):
        raise InputError(f"These masks have no region {region}. Choose from {', '.join(regions.values())}.")
    agreement: dict[str, float] = {}
    scores: dict[str, dict[str, float]] = {}

    with builder.writing() as (packet, private):

        def add(case: Case) -> None:
            own = builder.masks_of(case)
            if missing := [source.name for source in request.sources if not own or source.name not in own.masks]:
                builder.notices.append(f"{case.name} was not compared: it has no mask from '{missing[0]}'.")
                return
            assert own
            if any(chosen in regions for regions in own.not_assessable.values()):
                raise InputError(
                    f"{chosen} is {NOT_ASSESSABLE} in one of its masks, which lacked a sequence. Use another --region."
                )
            if (dice := dice_by_region(*own.masks.values())[chosen]) < below:
                scans, names, reference = builder.pack(own, packet, private)
                first, second = (mask.regions()[chosen] for mask in own.masks.values())
                item = Item(
                    scans,
                    list(own.scans.sequences),
                    names,
                    centre_ras(first ^ second, own.scans.grid),
                    caption=f"{case.name}: the masks agree on {chosen} with Dice {dice:.2f}.",
                    difference=new_id(),
                    reference=reference or "",
                )
                labels = np.select([first & second, first, second], [BOTH, ONLY_FIRST, ONLY_SECOND]).astype(np.uint8)
                box = common_box([labels])
                write_image(own.scans.grid.cropped(box).image(labels[box]), packet.difference_file(item))
                packet.items[item.difference], builder.items[item.difference] = item, case.name
            agreement[case.name] = dice
            scores[case.name] = {source: found[chosen] for source, found in own.dice.items() if chosen in found}

        builder.each("Comparing", request.cases, add)
        builder.refuse_if_empty(len(agreement))
        agreement = dict(sorted(agreement.items(), key=lambda entry: entry[::-1]))
        ranks = {case: rank for rank, case in enumerate(agreement)}
        builder.items = dict(sorted(builder.items.items(), key=lambda entry: ranks[entry[1]]))
        packet.orders.update({rater: list(builder.items) for rater in request.raters})
        return builder.write_key(packet, private, Queue(region=chosen, below=below, agreement=agreement, dice=scores))
