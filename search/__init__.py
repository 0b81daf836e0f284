"""The Python API. Names load on first use, so that `status` does not wait for torch or Ray."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
