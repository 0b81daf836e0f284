"""The versions that a result was computed with."""

from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version


def library_versions() -> dict[str, str]:
    versions = {}
    for name in ("histotune", "torch", "timm", "numpy", "scikit-learn", "optuna", "ray"):
        # --local works without Ray.
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    return versions
