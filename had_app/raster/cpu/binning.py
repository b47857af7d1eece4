"""Listing, for each band, the splats that touch it from front to back."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Int32, Int64

from had_app.raster.cpu.layout import DEPTH, Footprints, Spans
from had_app.threads import kernel, run_parallel

_PIECE = 4096
"""Sorted splats that a thread takes at a time."""

Keys = Int64[np.ndarray, " visible"]
"""A splat's depth in the high half and its index in the low. Positive floats sort as their bits do."""


class Bins(NamedTuple):
    first_entries: Int32[np.ndarray, " bands+1"]
    entries: Int32[np.ndarray, "entries 4"]
    """Each entry's splat and slot, then its range of columns, which the forward pass fills in."""
    first_slots: Int32[np.ndarray, " n+1"]


def bin_splats(footprints: Footprints, spans: Spans, bands: int) -> Bins:
    keys, first_slots = _visible(footprints.view(np.int32), spans)
    keys.sort()
    first_entries, cursors = _make_room(keys, spans, bands)
    bins = Bins(first_entries, np.empty((first_slots[-1], 4), np.int32), first_slots)
    run_parallel(_fill, len(cursors), keys, spans, cursors, bins)
    return bins


@kernel
def _visible(
    footprint_bits: Int32[np.ndarray, "n 12"], spans: Spans
) -> tuple[Keys, Int32[np.ndarray, " n+1"]]:
    keys, first_slots = np.empty(len(spans), np.int64), np.empty(len(spans) + 1, np.int32)
    visible = slots = first_slots[0] = 0
    for i in range(len(spans)):
        keys[visible] = (np.int64(footprint_bits[i, DEPTH]) << 32) | i
        visible += spans[i, 1] > 0
        slots += spans[i, 1]
        first_slots[i + 1] = slots
    return keys[:visible], first_slots


@kernel
def _make_room(
    keys: Keys, spans: Spans, bands: int
) -> tuple[Int32[np.ndarray, " bands+1"], Int32[np.ndarray, "pieces bands+1"]]:
    """Where each band's list starts, and where in it each piece's entries do."""
    cursors = np.zeros((-(-len(keys) // _PIECE), bands + 1), np.int32)
    for place in range(len(keys)):
        i = keys[place] & 0xFFFFFFFF
        cursors[place // _PIECE, spans[i, 0]] += 1
        cursors[place // _PIECE, spans[i, 0] + spans[i, 1]] -= 1
    first_entries, crossing, total = np.zeros(bands + 1, np.int32), np.zeros(len(cursors), np.int32), 0
    for band in range(bands):
        for piece in range(len(cursors)):
            crossing[piece] += cursors[piece, band]
            cursors[piece, band] = total
            total += crossing[piece]
        first_entries[band + 1] = total
    return first_entries, cursors


@kernel
def _fill(
    worker: int,
    workers: int,
    keys: Keys,
    spans: Spans,
    cursors: Int32[np.ndarray, "pieces bands+1"],
    bins: Bins,
) -> None:
    _, entries, first_slots = bins
    for piece in range(worker, len(cursors), workers):
        own = cursors[piece].copy()  # Neighbouring rows belong to other threads, and share cache lines.
        for key in keys[piece * _PIECE : (piece + 1) * _PIECE]:
            i = key & 0xFFFFFFFF
            for step in range(spans[i, 1]):
                band = spans[i, 0] + step
                entries[own[band], 0], entries[own[band], 1] = i, first_slots[i] + step
                own[band] += 1
