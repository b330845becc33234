"""Creating a blinded reading study."""

import random
from collections import Counter

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.research.reader_study.gathering import Created, Gathering, Request
from SlicerPrepAblation.research.reader_study.orders import shuffled_order
from SlicerPrepAblation.research.reader_study.packet import Item
from SlicerPrepAblation.research.reader_study.packing import centre_ras


def create_study(request: Request) -> Created:
    """Every mask that a source has for a case of the cohort becomes an item, for every rater."""
    output, share = request.output.resolve(), request.share.resolve()
    if output.is_relative_to(share) or share.is_relative_to(output):
        raise InputError("The key must be kept from the raters. Choose two folders, neither inside the other.")
    gathering, lots = Gathering(request, "study"), random.SystemRandom()
    by_case: list[list[str]] = []
    counts: Counter[str] = Counter()
    resampled: Counter[str] = Counter()

    with gathering.writing() as (packet, private):

        def add(case: Case) -> None:
            if own := gathering.masks_of(case):
                scans, names, _ = gathering.pack(own, packet, private)
                for source, name in names.items():
                    centre = centre_ras(own.masks[source].labels > 0, own.scans.grid)
                    packet.items[name] = Item(scans, list(own.scans.sequences), {"": name}, centre)
                    gathering.items[name] = case.name
                by_case.append(list(names.values()))
                counts.update(list(names))
                resampled.update(own.resampled)

        gathering.each("Preparing", lots.sample(request.cases, len(request.cases)), add)
        gathering.refuse_if_empty(len(by_case))
        for source in request.sources:
            if not counts[source.name]:
                cause = next(iter(gathering.failures), "Check that it calls the cases as the cohort does.")
                raise InputError(f"The source '{source.name}' has no usable mask for any case. {cause}")
            if counts[source.name] < len(request.cases):
                gathering.notices.append(
                    f"'{source.name}' has masks for {counts[source.name]} of the {len(request.cases)} cases."
                )
        gathering.notices += [
            f"{count} of the masks of '{source}' had to be resampled. Raters may know them by their edges."
            for source, count in resampled.items()
        ]
        packet.orders.update({rater: shuffled_order(by_case, lots) for rater in request.raters})
        return gathering.write_key(packet, private)
