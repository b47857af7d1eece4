"""The only module that imports pycolmap. Import it late: pinhole transforms.json scenes do without."""

import signal
import threading

# If pycolmap is loaded before zlib, the next PNG write corrupts the heap.
import zlib  # noqa: F401

_on_terminate = signal.getsignal(signal.SIGTERM)

import pycolmap  # noqa: E402

# Its logger takes SIGTERM for a crash, and would end the process before a run is saved.
if _on_terminate is not None and threading.current_thread() is threading.main_thread():
    signal.signal(signal.SIGTERM, _on_terminate)
pycolmap.logging.minloglevel = int(pycolmap.logging.FATAL)

__all__ = ["pycolmap"]
