"""What all commands share: messages on standard error, one message for a failure, and the exit codes."""

import json
import logging
import os
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from io import TextIOWrapper

COMPLETE, FAILED, WRONG_USAGE, FLAGGED, INTERRUPTED = 0, 1, 2, 3, 130


def new_parser(command: str, description: str) -> ArgumentParser:
    # Abbreviated flags would stop working as soon as a later release adds a similar one.
    return ArgumentParser(prog=command, description=description, allow_abbrev=False)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        # The text is not repeated, since it may be a key.
        raise ArgumentTypeError("write it as KEY=VALUE")
    return key.strip().replace("-", "_"), value


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


@contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Keep what a detector prints, from Python, a library or a child process, out of the command's output."""
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


def run(command: str, action: Callable[[Namespace], int], arguments: Namespace) -> int:
    from ..errors import RswtError, UsageError

    if isinstance(sys.stdout, TextIOWrapper):
        # A row's name must not cost the whole table where the terminal cannot show it.
        sys.stdout.reconfigure(errors="backslashreplace")
    log, handler = logging.getLogger("rswt_bench"), logging.StreamHandler(sys.stderr)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    # A detector may set up logging of its own, which would repeat every message.
    log.propagate = False
    try:
        return action(arguments)
    except RswtError as error:
        log.error(f"{command}: {error}")
        return WRONG_USAGE if isinstance(error, UsageError) else FAILED
    except BrokenPipeError:
        return FAILED
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        log.error(f"{command}: {place}{error.strerror or error}. Mend that, and run the command again.")
        return FAILED
    except KeyboardInterrupt:
        but = ", without --fresh," if getattr(arguments, "fresh", False) else ""
        log.error(f"{command}: interrupted. Run the same command again{but} to go on.")
        return INTERRUPTED
    finally:
        log.removeHandler(handler)
        log.propagate = True
