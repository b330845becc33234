"""Where models lie, and the files of one."""

from pathlib import Path

BUNDLED = Path(__file__).parent / "bundled"
CARD = "card.json"
WEIGHTS = "weights.safetensors"
DEFAULT_MODEL = "glioma"


def bundled_models() -> list[str]:
    return sorted(card.parent.name for card in BUNDLED.glob(f"*/{CARD}"))


def model_folder(name_or_path: str | Path) -> Path:
    return BUNDLED / name_or_path if name_or_path in bundled_models() else Path(name_or_path)
