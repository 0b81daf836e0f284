"""The scale at which features were extracted, which tools state in different ways."""

from collections.abc import Mapping
from typing import Any

# Scanners' "20x" lies between about 0.45 and 0.55 microns per pixel, and magnifications come in factors of two.
_MICRONS_AT_1X = 10
_SAME_WITHIN = 1.4


def describe_scale(provenance: Mapping[str, Any]) -> str | None:
    """A patch size alone says nothing: CLAM cuts 512 pixels at 40x where it cuts 256 at 20x."""
    size = f" in patches of {provenance['patch_size']} pixels" if provenance.get("patch_size") else ""
    if magnification := provenance.get("magnification"):
        return f"{magnification:g}x{size}"
    return f"{provenance['mpp']:.3g} microns per pixel{size}" if provenance.get("mpp") else None


def magnifications_differ(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> bool:
    """False where either side states none."""
    first, second = (
        side.get("magnification") or (side.get("mpp") and _MICRONS_AT_1X / side["mpp"]) for side in (ours, theirs)
    )
    if not (first and second):
        return False
    both_stated = ours.get("magnification") and theirs.get("magnification")
    return max(first, second) / min(first, second) > (1 if both_stated else _SAME_WITHIN)
