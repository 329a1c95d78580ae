"""What all subcommands share: the parser, the detector options, error reporting and the exit statuses.

A subcommand imports its real work only once its arguments are parsed, so that `--help` is quick. The public names of
`rswt_bench` load on first use, so they need no such import.
"""

import gc
import json
import logging
import os
import sys
from argparse import Action, ArgumentError, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from io import TextIOWrapper
from pathlib import Path
from typing import Any

import rswt_bench

from ..utils.reporting import log

COMPLETE = 0
FAILED = 1
WRONG_USAGE = 2
FLAGGED = 3
INTERRUPTED = 130


def new_parser(command: str, description: str | None) -> ArgumentParser:
    """The parser of the subcommand `rswt COMMAND`. It takes the name `rswt-COMMAND` if it was started as that."""
    name = f"rswt-{command}" if Path(sys.argv[0]).stem == f"rswt-{command}" else f"rswt {command}"
    # Abbreviated flags would stop working as soon as a later release adds a similar one.
    return ArgumentParser(prog=name, description=description, allow_abbrev=False)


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


def add_split_option(parser: ArgumentParser, meaning: str, default: str | None = None) -> None:
    # The names are spelt out because the module that has them takes long to import, which --help must not.
    parser.add_argument("--split", choices=["test", "validation", "train"], default=default, help=meaning)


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


@contextmanager
def rare_garbage_collection() -> Iterator[None]:
    """For a command that makes many small objects and keeps them. Scanning those can take a tenth of its time."""
    thresholds = gc.get_threshold()
    gc.set_threshold(50_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def _flush_output() -> None:
    """Write standard output now, so that a full disk is reported like any other error."""
    try:
        sys.stdout.flush()
    except OSError as error:
        # Python would try again as it exits, and print that failure too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        error.filename = "standard output"
        raise


def run(command: str, action: Callable[[Namespace], int], arguments: Namespace) -> int:
    """Run a subcommand's work with its log on standard error, and turn an error into one message and a status."""
    from ..utils.errors import RswtError, UsageError, describe_os_error

    if isinstance(sys.stdout, TextIOWrapper):
        # A row's name must not cost the whole table where the terminal cannot show it.
        sys.stdout.reconfigure(errors="backslashreplace")
    handler = logging.StreamHandler(sys.stderr)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    # A detector may set up logging of its own, which would repeat every message.
    log.propagate = False
    try:
        try:
            return action(arguments)
        finally:
            _flush_output()
    except RswtError as error:
        log.error(f"{command}: {error}")
        return WRONG_USAGE if isinstance(error, UsageError) else FAILED
    except BrokenPipeError:
        return FAILED
    except OSError as error:
        log.error(f"{command}: {describe_os_error(error)}")
        return FAILED
    except KeyboardInterrupt:
        but = ", without --fresh," if getattr(arguments, "fresh", False) else ""
        log.error(f"{command}: interrupted. Run the same command again{but} to go on.")
        return INTERRUPTED
    finally:
        log.removeHandler(handler)
        log.propagate = True


@dataclass
class DetectorOption:
    """One `--detector`, with the `--set`, `--grid` and `--name` that follow it."""

    spec: str
    settings: dict[str, str] = field(default_factory=dict)
    name: str | None = None
    grid: dict[str, list[str]] = field(default_factory=dict)

    def load(self, /, **more_settings: str) -> "rswt_bench.Detector":
        return rswt_bench.load_detector(self.spec, **self.settings, **more_settings)

    @property
    def is_tuning(self) -> bool:
        """Whether its grid tries settings to choose from. Seeds are all reported, and not chosen from."""
        return any(key != "seed" and len(values) > 1 for key, values in self.grid.items())


def _grid_values(text: str) -> list[str]:
    """The values between commas. A comma within brackets or braces belongs to its value, as in `[1,2],[3,4]`."""
    values, depth = [""], 0
    for character in text:
        if character == "," and depth == 0:
            values.append("")
            continue
        values[-1] += character
        if character in "[{":
            depth += 1
        elif character in "]}" and depth:
            depth -= 1
    return [value.strip() for value in values]


class _ForLastDetector(Action):
    def __call__(self, parser: ArgumentParser, namespace: Namespace, value: Any, option: str | None = None) -> None:
        if not namespace.detectors and self.dest == "name":
            namespace.name = value
        elif not namespace.detectors:
            raise ArgumentError(self, "put it after the --detector that it is for")
        elif self.dest == "name":
            namespace.detectors[-1].name = value
        elif self.dest == "grid":
            key, values = value
            namespace.detectors[-1].grid.setdefault(key, []).extend(_grid_values(values))
        else:
            key, text = value
            if namespace.detectors[-1].settings.get(key, text) != text:
                print(f"{key} is set twice, and the last counts. To run both, use --grid {key}=A,B.", file=sys.stderr)
            namespace.detectors[-1].settings[key] = text


def add_detector_options(parser: ArgumentParser, with_name: bool) -> None:
    parser.add_argument(
        "--detector",
        dest="detectors",
        action="append",
        type=DetectorOption,
        metavar="NAME",
        help="app-memory, target-match, actor, lgwm, lgwm-harm, lgwm-mini, a control such as pixel-diff, a world "
        "model such as gworld-8b, a VLM preset such as gemini-3.8-flash, PROVIDER/MODEL (openai, anthropic, google, "
        "azure, vertex, bedrock, openrouter, dashscope, vllm), another package's detector, or your own as "
        "file.py:name or module:name",
    )
    about = "the --detector before it"
    parser.add_argument("--set", action=_ForLastDetector, type=setting, metavar="KEY=VALUE", help=f"for {about}")
    if with_name:
        parser.add_argument("--name", action=_ForLastDetector, metavar="ROW", help=f"the row name of {about}")
        each = f"run {about} with each value, in every combination"
        parser.add_argument("--grid", action=_ForLastDetector, type=setting, metavar="KEY=A,B", help=each)
