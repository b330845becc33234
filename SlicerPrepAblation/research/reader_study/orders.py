"""The order in which a rater meets the masks."""

import random


def shuffled_order(items_by_case: list[list[str]], lots: random.Random) -> list[str]:
    """In rounds that show each case at most once, so that a rating isn't a comparison with the mask just seen.

    Each case deals its items to the rounds by lot, so that a place in the order says nothing of the source.
    """
    rounds: list[list[tuple[int, str]]] = [[] for _ in range(max(map(len, items_by_case)))]
    for case, items in enumerate(items_by_case):
        for item, dealt in zip(items, lots.sample(rounds, len(items)), strict=True):
            dealt.append((case, item))
    order: list[tuple[int, str]] = []
    for dealt in rounds:
        lots.shuffle(dealt)
        order += dealt[::-1] if order and dealt[0][0] == order[-1][0] else dealt
    return [item for _, item in order]
