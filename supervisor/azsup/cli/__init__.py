"""The command line: a module for each verb, which imports what it needs only when it runs."""

import io
import os
import sys

from azsup.errors import UserError


def main() -> None:
    from azsup.cli.app import dispatch

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # An ASCII terminal is no reason to fail.
    try:
        dispatch(sys.argv[1:])
    except UserError as error:
        _fail(str(error), error.exit_code)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        _fail(f"{where}{error.strerror or error}", 1)


def _fail(message: str, status: int) -> None:
    from azsup.runs.text import inert

    print("error: " + "\n".join(map(inert, message.split("\n"))), file=sys.stderr)
    sys.exit(status)
