"""The label schemes of records and of segmentation nodes, read without pydantic, which Slicer doesn't bundle."""

import json
from collections.abc import Collection, Mapping
from dataclasses import asdict

from SlicerPrepAblation.bridge.scene import Node
from SlicerPrepAblation.core.label_schemes import WITH_CAVITY, if_custom, stored_scheme
from SlicerPrepAblation.core.labels import LabelScheme, RegionKey

# As in a record, only a custom scheme is spelt out on a node.
_CUSTOM = "PrepAblation.LabelScheme"


def scheme_of_record(regions: Collection[RegionKey], record: Mapping) -> LabelScheme:
    """The scheme of a card, a result or a review's key, given its regions and its JSON."""
    return stored_scheme(regions, _custom_in(record))


def scheme_covering(regions: Collection[RegionKey], record: Mapping) -> LabelScheme:
    """The scheme of an experiment, which may have scored only some of its regions."""
    return _custom_in(record) or max(WITH_CAVITY.values(), key=lambda one: len({*regions} & {*one.region_keys}))


def editable(scheme: LabelScheme) -> LabelScheme:
    """The segments that a correction may have. A built-in scheme can gain a resection cavity."""
    return WITH_CAVITY.get(scheme, scheme)


def attach(node: Node, scheme: LabelScheme) -> None:
    """Store a segmentation's scheme on its node if it is a custom one, so that it is saved with the scene."""
    if if_custom(scheme):
        node.SetAttribute(_CUSTOM, json.dumps(asdict(scheme)))


def custom_scheme_of(node: Node) -> LabelScheme | None:
    """The scheme that was attached to a node; `None` if it has a built-in one."""
    return LabelScheme.from_json(json.loads(text)) if (text := node.GetAttribute(_CUSTOM)) else None


def _custom_in(record: Mapping) -> LabelScheme | None:
    return LabelScheme.from_json(record["label_scheme"]) if record.get("label_scheme") else None
