"""Queueing the cases on which two sources disagree, as Rebsamen et al. (2019) did."""

import numpy as np

from SlicerPrepAblation.core.choices import DEFAULT_AGREEMENT
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.label_schemes import GLIOMA, LESION, TC
from SlicerPrepAblation.core.labels import NOT_ASSESSABLE, RegionKey
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.io.volumes import write_image
from SlicerPrepAblation.research.reader_study.gathering import Created, Gathering, Request, dice_by_region
from SlicerPrepAblation.research.reader_study.key import Queue
from SlicerPrepAblation.research.reader_study.packet import BOTH, ONLY_FIRST, ONLY_SECOND, Item
from SlicerPrepAblation.research.reader_study.packing import centre_ras, common_box, new_id


def create_queue(request: Request, region: RegionKey | None = None, below: float = DEFAULT_AGREEMENT) -> Created:
    """The cases whose two masks have a Dice under `below` in `region`, the worst first. Nothing is blinded."""
    if len(request.sources) != 2:
        raise InputError(f"A queue compares two sources, not {len(request.sources)}. Give two.")
    if not 0 < below <= 1:
        raise InputError(f"The threshold is {below:g}. Give it in Dice, between 0 and 1, such as 0.8.")
    if request.output.resolve().is_relative_to(request.share.resolve()):
        raise InputError("The raters' folder can't be or hold the key's. Choose another.")
    gathering = Gathering(request, "queue")
    chosen = region or (TC if gathering.scheme == GLIOMA else LESION.key)
    if chosen not in gathering.scheme.region_keys:
        raise InputError(f"These masks have no region {chosen}. Choose from {', '.join(gathering.scheme.region_keys)}.")
    agreement: dict[str, float] = {}
    scores: dict[str, dict[str, float]] = {}

    with gathering.writing() as (packet, private):

        def add(case: Case) -> None:
            own = gathering.masks_of(case)
            if missing := [source.name for source in request.sources if not own or source.name not in own.masks]:
                gathering.notices.append(f"{case.name} was not compared: it has no mask from '{missing[0]}'.")
                return
            assert own
            if any(chosen in regions for regions in own.not_assessable.values()):
                raise InputError(
                    f"{chosen} is {NOT_ASSESSABLE} in a mask that was made without a T1CE. Use another --region."
                )
            if (dice := dice_by_region(*own.masks.values())[chosen]) < below:
                scans, names, reference = gathering.pack(own, packet, private)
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
                packet.items[item.difference], gathering.items[item.difference] = item, case.name
            agreement[case.name] = dice
            scores[case.name] = {source: found[chosen] for source, found in own.dice.items() if chosen in found}

        gathering.each("Comparing", request.cases, add)
        gathering.refuse_if_empty(len(agreement))
        agreement = dict(sorted(agreement.items(), key=lambda entry: entry[::-1]))
        ranks = {case: rank for rank, case in enumerate(agreement)}
        gathering.items = dict(sorted(gathering.items.items(), key=lambda entry: ranks[entry[1]]))
        packet.orders.update({rater: list(gathering.items) for rater in request.raters})
        return gathering.write_key(packet, private, Queue(region=chosen, below=below, agreement=agreement, dice=scores))
