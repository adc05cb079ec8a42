"""This module tracks where the order of a folder's listing may matter.

Only NTFS sorts its listings. Elsewhere the order differs from one machine to the next.
"""

from __future__ import annotations

from collections.abc import Iterable


class Listings:
    """This holds the order in which folders are listed in one replay, and the paths that the listings gave."""

    def __init__(self) -> None:
        self.is_reversed = False
        self._listed: set[str] = set()

    def note(self, places: Iterable[str]) -> None:
        """Notes the libraries and folders that one listing gave. With fewer than two, their order cannot matter."""
        distinct = set(places)
        if len(distinct) > 1:
            self._listed |= distinct

    def led_to(self, place: str) -> bool:
        """Tells whether such a listing gave this file, or a folder above it."""
        while place and place not in self._listed:
            place = place.rpartition("/")[0]
        return bool(place)
