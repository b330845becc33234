"""Reading a MONAI bundle's configuration as data: its references are followed, and none of its code is run."""

import re
from collections.abc import Iterator
from typing import Any

from SlicerPrepAblation.core.errors import InputError

_SEPARATOR = r"::|#"
_MAX_STEPS = 400


class BundleConfig:
    """A configuration in which `@a::b`, `@a#b` and the relative `@::b` stand for the values that they name."""

    def __init__(self, content: dict) -> None:
        self._content = _with_absolute_references(content, ())
        self._steps = 0

    def followed(self, value: Any) -> Any:  # noqa: ANN401 (any JSON)
        """Return what a reference names, or any other value as it is. Code is refused."""
        if not isinstance(value, str) or not value.startswith(("@", "$", "%")):
            return value
        if not value.startswith("@"):
            raise InputError(f"its setting '{value[:60]}' is code, which we don't run. Write its value there instead.")
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise InputError("its references go round in a circle, or are too many. Write their values instead.")
        found = self._content
        for part in re.split(_SEPARATOR, value[1:]):
            found = self.followed(found[int(part) if isinstance(found, list) else part])
        return found

    def literal(self, value: Any) -> Any:  # noqa: ANN401 (any JSON)
        """Return a value with all references in it filled in."""
        value = self.followed(value)
        if isinstance(value, dict):
            return {key: self.literal(item) for key, item in value.items()}
        return list(map(self.literal, value)) if isinstance(value, list) else value

    def components(self, value: Any) -> Iterator[tuple[str, dict]]:  # noqa: ANN401 (any JSON)
        """Yield the name and the settings of each enabled component in a value, looking inside lists and `Compose`."""
        value = self.followed(value)
        if isinstance(value, list):
            for item in value:
                yield from self.components(item)
        elif value is not None and not self._is_true(value.get("_disabled_", False)):
            name = self.followed(value.get("_target_", "Compose" * ("transforms" in value)))
            name = name.rpartition(".")[2] if name.startswith("monai.") else name  # Any other is the bundle's own.
            if name == "Compose":
                yield from self.components(value["transforms"])
            else:
                yield name, {key: item for key, item in value.items() if not re.fullmatch(r"_\w+_", key)}

    def _is_true(self, value: Any) -> bool:  # noqa: ANN401 (any JSON)
        """Read `_disabled_`. Of expressions, only the likes of `$False`, `$@flag` and `$not @flag` are understood."""
        if isinstance(value, str) and (simple := re.fullmatch(r"\$\s*(not\s+)?(True|False|@[\w:#]+)\s*", value)):
            return bool(simple[1]) != (bool(self.followed(simple[2])) and simple[2] != "False")
        value = self.followed(value)
        return value.strip().lower() == "true" if isinstance(value, str) else bool(value)


def _with_absolute_references(value: Any, place: tuple[str, ...]) -> Any:  # noqa: ANN401 (any JSON)
    """Rewrite relative references, in which each leading separator goes up one level from the setting itself."""
    if isinstance(value, dict):
        return {key: _with_absolute_references(item, (*place, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_absolute_references(item, (*place, str(number))) for number, item in enumerate(value)]
    if isinstance(value, str) and (relative := re.fullmatch(rf"@((?:{_SEPARATOR})+)(.+)", value)):
        return "@" + "::".join([*place[: -len(re.findall(_SEPARATOR, relative[1]))], relative[2]])
    return value
