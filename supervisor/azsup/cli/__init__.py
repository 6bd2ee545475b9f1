"""The command line: a module for each verb, which imports what it needs only when it runs."""

import io
import os
import sys

from azsup.errors import UserError


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # An ASCII terminal is no reason to fail.
    try:
        _dispatch(sys.argv[1:])
    except UserError as error:
        _fail(str(error), error.exit_code)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        _fail(f"{where}{error.strerror or error}", 1)


def _dispatch(words: list[str]) -> None:
    from azsup.cli.catching_up import catch_up

    catch_up(words)
    names = [word for word in words[1:] if word != "--json"]
    polling = words[:1] == ["status"] and "--json" in words and len(names) <= 1
    if polling and not any(name.startswith("-") for name in names):
        # Scripts call this in loops, and Typer would more than double its time.
        from azsup.cli.listing import print_status

        print_status(names[0] if names else None, as_json=True)
    else:
        from azsup.cli.app import dispatch

        dispatch(words)


def _fail(message: str, status: int) -> None:
    from azsup.runs.text import inert

    print("error: " + "\n".join(map(inert, message.split("\n"))), file=sys.stderr)
    sys.exit(status)
