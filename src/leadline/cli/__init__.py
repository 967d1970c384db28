"""The command line. Commands import what they need when they run, so that help is instant."""

import gc
import io
import os
import sys

from leadline.errors import InputError


def main() -> None:
    """Exits with 0 on success, 2 for bad input, and 1 otherwise."""
    gc.set_threshold(100_000)  # At the usual 700, collecting takes a fifth of the imports' time.
    from leadline.cli.app import app

    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack ψ, as cp1252 does.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="leadline")
    except InputError as error:
        _fail(str(error), 2)
    except BrokenPipeError:
        os._exit(1)
    except OSError as error:
        _fail(str(error), 1)
    finally:
        gc.freeze()  # Python would scan every library's objects, several times, as it exits.


def _fail(message: str, status: int) -> None:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(status)
