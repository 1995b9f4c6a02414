"""The entry point: runs a command, and turns errors into exit statuses.

Only the standard library is imported before Ctrl-C is handled.
"""

import gc
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    import click

    from dpfast.cli.commands import dpfast
    from dpfast.errors import BudgetExceeded, Error, ParameterError

    try:
        _check_arguments(sys.argv[1:] if arguments is None else arguments)
        status = dpfast.main(arguments, prog_name="dpfast", standalone_mode=False)
        sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort:
        return _fail("interrupted.", 130)
    except BrokenPipeError:
        # The reader, such as `head`, has enough; keep Python's last flush quiet too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except BudgetExceeded as error:
        return _fail(str(error), 3)
    except ParameterError as error:
        return _fail(str(error), 2)
    except (Error, OSError) as error:
        return _fail(str(error), 1)
    except MemoryError:
        return _fail("out of memory. Close other programs, or lower --memory-limit.", 1)
    return status if isinstance(status, int) else 0


def _check_arguments(arguments: Sequence[str]) -> None:
    """Only the name of a file or folder that exists may have bytes that are not UTF-8."""
    for argument in map(str, arguments):
        if argument.isascii():
            continue
        from dpfast.parameters import checked_text  # numpy would slow --help

        paths = (argument, argument.partition("=")[2])
        found = [part for path in paths for part in (path, os.path.dirname(path))]  # noqa: PTH120
        existing = next(filter(os.path.exists, found), "")
        checked_text(argument.replace(existing, "", 1), "An argument")


def run_and_exit() -> NoReturn:
    """The command as a process of its own."""
    interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        raise KeyboardInterrupt

    try:
        if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
            signal.signal(signal.SIGINT, interrupt)
        gc.set_threshold(200_000)  # numba's imports make many objects and no garbage.
        _fill_closed_streams()
        warnings.showwarning = _show_warning
        status = main()
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    except BaseException:
        # A library that is interrupted while it loads may raise some other error.
        if not interrupted:
            raise
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        print("error: interrupted.", file=sys.stderr)
        status = 130
    # Python's last collection of numba's objects would take a fifth of a small job's time.
    gc.freeze()
    sys.exit(status)


def _fill_closed_streams() -> None:
    """Open the null device in their place, or the next file opened would receive their text."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    from dpfast.cli.console import note

    note(f"warning: {message}")


def _fail(message: str, status: int) -> int:
    from dpfast.cli.console import note

    note("error: " + message.replace("\n", "\n       "))
    return status
