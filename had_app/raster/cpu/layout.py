"""The arrays that the CPU kernels pass to each other.

The picture is cut into *bands* of eight rows, so one column of a band is one vector. A splat that touches
a band has an *entry* in that band's list, and the backward pass gives each entry its own *slot* for
gradients. No two threads ever add to one number, so the result does not depend on scheduling.
"""

import numpy as np
from jaxtyping import Float32, Int32

from had_app.simd import LANES

BAND = LANES

# Columns of a footprint, which is a splat on the screen. Its alpha at an offset (dx, dy) from (U, V) is
# opacity * exp(-(XX dx^2 + 2 XY dx dy + YY dy^2) / 2). REACH is the value of that bracket at which alpha
# falls to the cut-off, and LOG_OPACITY the natural logarithm.
U, V, XX, XY, YY, LOG_OPACITY, RED, GREEN, BLUE, DEPTH, REACH, HALF_WIDTH = range(12)
FOOTPRINT_SIZE = 12
SLOT_SIZE = 10
"""A slot holds the gradients of a footprint's first ten columns."""

Footprints = Float32[np.ndarray, "n 12"]
Spans = Int32[np.ndarray, "n 2"]
"""The first band that each splat touches, and how many. A culled splat has none."""
Slots = Float32[np.ndarray, "entries 10"]
