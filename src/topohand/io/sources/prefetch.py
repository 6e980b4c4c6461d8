"""Reads the next frame while the last one is being worked on."""

from collections import deque
from collections.abc import Generator
from contextlib import closing
from threading import Condition, Thread
from typing import TypeVar

Item = TypeVar("Item")

_AHEAD = 2


def in_background(
    items: Generator[Item, None, None], newest_only: bool
) -> Generator[Item, None, None]:
    """With `newest_only`, reading never waits, and an item not taken in time is dropped."""
    waiting: deque[Item] = deque(maxlen=1 if newest_only else None)
    changed, failures, is_over = Condition(), list[BaseException](), False

    def read() -> None:
        nonlocal is_over
        try:
            with closing(items):
                for item in items:
                    with changed:
                        waiting.append(item)
                        changed.notify_all()
                        changed.wait_for(lambda: is_over or len(waiting) < _AHEAD)
                        if is_over:
                            return
        except BaseException as error:
            failures.append(error)
        finally:
            with changed:
                is_over = True
                changed.notify_all()

    reader = Thread(target=read, daemon=True)
    reader.start()
    try:
        while True:
            with changed:
                changed.wait_for(lambda: is_over or waiting)
                if not waiting:
                    break
                item = waiting.popleft()
                changed.notify_all()
            yield item
    finally:
        with changed:
            is_over = True
            changed.notify_all()
        reader.join()
    if failures:
        raise failures[0]
