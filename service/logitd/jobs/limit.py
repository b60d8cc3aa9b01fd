"""Turning a request away at once, where too many are waiting already."""

import threading

from logitd.errors import Busy


class Limit:
    """Counts the requests that are inside it, and refuses one too many."""

    def __init__(self, places: int, crowd: str) -> None:
        """`crowd` completes the message "Too many ..."."""
        self._places, self._crowd = threading.Semaphore(places), crowd

    def __enter__(self) -> None:
        if not self._places.acquire(blocking=False):
            raise Busy("busy", f"Too many {self._crowd}. Try again soon.")

    def __exit__(self, *_: object) -> None:
        self._places.release()
