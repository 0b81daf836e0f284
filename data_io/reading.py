"""Reading on threads, ahead of whoever uses the results."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor


def read_ahead[Wanted, Read](
    read: Callable[[Wanted], Read], wanted: Iterable[Wanted], threads: int, depth: int
) -> Generator[tuple[Wanted, Future[Read]], None, None]:
    """In order, and with at most `depth` results waiting in memory."""
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[tuple[Wanted, Future[Read]]] = deque()
        for one in wanted:
            pending.append((one, pool.submit(read, one)))
            if len(pending) > depth:
                yield pending.popleft()
        yield from pending
