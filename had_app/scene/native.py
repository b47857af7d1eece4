"""The only module that imports pycolmap. Import it late: the demo and pinhole scenes do without."""

# If pycolmap is loaded before zlib, the next PNG write corrupts the heap.
import zlib  # noqa: F401

import pycolmap

pycolmap.logging.minloglevel = int(pycolmap.logging.FATAL)

__all__ = ["pycolmap"]
