"""Changes to the process that last for a block."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def environment(**variables: str) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def attributes(owner: object, **values: object) -> Iterator[None]:
    """Raises AttributeError for a name that `owner` lacks, so a library's renaming cannot pass unseen."""
    with ExitStack() as stack:
        for name, value in values.items():
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        yield
