"""The command line. Results go to stdout, and progress and errors to stderr."""

import atexit
import gc
import io
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Sequence
from importlib import import_module

from ogive._runtime.interrupts import heeding_interrupts
from ogive.cli.parser import build_parser
from ogive.errors import ConvergenceWarning, OgiveError

FINE, DISAGREE, BAD_INPUT, UNDECIDED, INTERRUPTED = 0, 1, 2, 3, 130


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe's encoding may lack a label's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = build_parser()
    options = parser.parse_args(arguments)
    options.words = list(sys.argv[1:] if arguments is None else arguments)  # For the report.
    if options.command is None:
        parser.print_help()
        return BAD_INPUT
    # Imports and compilers make millions of lasting objects, which are not worth searching for
    # garbage again and again, nor once more at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if threading.current_thread() is threading.main_thread():
        # A plain `kill` or a closed terminal then clears up as Ctrl-C does, except under nohup.
        for ending in signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM):
            if signal.getsignal(ending) == signal.SIG_DFL:
                signal.signal(ending, signal.default_int_handler)
    try:
        # Imported late, so that --help loads no numeric library.
        command = import_module(f"ogive.cli.{options.command.replace('-', '_')}")
        with heeding_interrupts(), warnings.catch_warnings():
            # Each command reports convergence itself, beside the numbers and in its exit code.
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.showwarning = lambda text, *_, **__: print(f"ogive: {text}", file=sys.stderr)
            return command.run(options)
    except OgiveError as error:
        print(f"ogive: {error}", file=sys.stderr)
        return BAD_INPUT
    except MemoryError:
        print("ogive: Out of memory; ask for fewer draws, or use less data.", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("ogive: Interrupted.", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:  # As with `| head`.
        return INTERRUPTED
    except Exception:  # Python's own exit code would be 1, which means that samplers disagree.
        traceback.print_exc()
        print("ogive: This is a fault in ogive; please report the lines above.", file=sys.stderr)
        return BAD_INPUT
