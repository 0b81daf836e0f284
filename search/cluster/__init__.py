"""Searches and reruns on a cluster that `ray up` started, driven from a laptop."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
