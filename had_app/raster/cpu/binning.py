"""Listing, for each band, the splats that touch it from front to back."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Int32, Int64

from had_app.raster.cpu.layout import DEPTH, Footprints, Spans
from had_app.threads import kernel


class Bins(NamedTuple):
    first_entries: Int32[np.ndarray, " bands+1"]
    entries: Int32[np.ndarray, "entries 2"]
    """The splat and the slot of each entry."""
    first_slots: Int32[np.ndarray, " n+1"]


def bin_splats(footprints: Footprints, spans: Spans, bands: int) -> Bins:
    keys, first_entries, first_slots = _count(footprints.view(np.int32), spans, bands)
    keys.sort()
    return Bins(first_entries, _fill(keys, spans, first_entries, first_slots), first_slots)


@kernel
def _count(
    footprint_bits: Int32[np.ndarray, "n 12"], spans: Spans, bands: int
) -> tuple[Int64[np.ndarray, " visible"], Int32[np.ndarray, " bands+1"], Int32[np.ndarray, " n+1"]]:
    keys = np.empty(len(spans), np.int64)
    first_slots = np.zeros(len(spans) + 1, np.int32)
    changes = np.zeros(bands + 1, np.int32)
    visible = 0
    for i in range(len(spans)):
        first_slots[i + 1] = first_slots[i] + spans[i, 1]
        if spans[i, 1]:
            # Positive floats sort as their bits do, and the index settles ties.
            keys[visible] = (np.int64(footprint_bits[i, DEPTH]) << 32) | i
            visible += 1
            changes[spans[i, 0]] += 1
            changes[spans[i, 0] + spans[i, 1]] -= 1
    first_entries = np.zeros(bands + 1, np.int32)
    crossing = 0
    for band in range(bands):
        crossing += changes[band]
        first_entries[band + 1] = first_entries[band] + crossing
    return keys[:visible], first_entries, first_slots


@kernel
def _fill(
    sorted_keys: Int64[np.ndarray, " visible"],
    spans: Spans,
    first_entries: Int32[np.ndarray, " bands+1"],
    first_slots: Int32[np.ndarray, " n+1"],
) -> Int32[np.ndarray, "entries 2"]:
    entries = np.empty((first_entries[-1], 2), np.int32)
    cursors = first_entries.copy()
    for key in sorted_keys:
        i = key & 0xFFFFFFFF
        for step in range(spans[i, 1]):
            band = spans[i, 0] + step
            entries[cursors[band], 0], entries[cursors[band], 1] = i, first_slots[i] + step
            cursors[band] += 1
    return entries
