"""The only module that imports pycolmap. It is for isolated calls: the library takes over the process's
signals, and aborts on some inputs."""

# If pycolmap is loaded before zlib, the next PNG write corrupts the heap.
import zlib  # noqa: F401
from importlib import import_module
from typing import Any

# Its stubs do not know that options may be given as dictionaries.
pycolmap: Any = import_module("pycolmap")

pycolmap.logging.minloglevel = int(pycolmap.logging.FATAL)
