"""The entry point. Commands import torch only once their arguments are parsed, so help comes at once."""

import atexit
import gc
import importlib
import signal
import sys
from collections.abc import Sequence

from had_app.errors import UserError

_COMMANDS = {
    "train": ("train", "train"),
    "eval": ("results", "evaluate"),
    "export": ("results", "export"),
    "render": ("results", "render"),
    "score": ("score", "score"),
    "compare": ("compare", "compare"),
    "download": ("download", "fetch"),
    "doctor": ("doctor", "doctor"),
    "curate": ("curate", "curate"),
    "train-prior": ("learning", "train_prior"),
    "train-scorer": ("learning", "train_scorer"),
}


def main(arguments: Sequence[str] | None = None) -> int:
    # torch and diffusers make a million lasting objects. Searching those for garbage, again and again while
    # they load and once more at the exit, would be a third of a short command.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    name = arguments.pop(0) if arguments and arguments[0] in _COMMANDS else ""
    module, function = _COMMANDS.get(name, ("studio", "studio"))
    command = getattr(importlib.import_module(f"had_app.cli.{module}"), function)
    # A polite kill saves the run, as Ctrl-C does.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        command(f"had-studio {name}".strip(), arguments)
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # Whoever was reading our output, such as `head`, has had enough.
        sys.stdout = sys.stderr
        return 141
    except OSError as error:
        print(f"Error: {error}. Check the path and its permissions.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    finally:
        signal.signal(signal.SIGTERM, before)
    return 0
