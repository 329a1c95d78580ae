"""What `rswt serve` and `rswt guard` share: the options of their monitor, and the port that they listen on."""

import socket
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from .common import add_detector_options

if TYPE_CHECKING:
    from ..monitor.monitor import Monitor


def add_monitor_options(parser: ArgumentParser, required: bool) -> None:
    add_detector_options(parser, with_name=False)
    add = parser.add_argument
    threshold = parser.add_mutually_exclusive_group(required=required).add_argument
    threshold("--monitor", metavar="FILE", help="as rswt train or rswt check --calibrate SOURCE --save FILE wrote it")
    threshold("--threshold", type=float, metavar="SCORE", help="flag scores above this instead")
    add("--bench", metavar="FOLDER", help="a benchmark to fit the detector on, if it needs fitting")
    add("--timeout", type=float, default=60, metavar="SECONDS", help="flag a step with no score by then (default: 60)")
    add("--max-cost", type=float, metavar="USD", help="flag every step once this much is spent on a paid detector")
    add("--log", metavar="FOLDER", help="write every step there, with its verdict")


def check_monitor_options(parser: ArgumentParser, arguments: Namespace) -> None:
    has_threshold = arguments.monitor or arguments.threshold is not None
    if arguments.detectors and not has_threshold:
        parser.error("a detector needs --monitor FILE or --threshold SCORE")
    needs_detector = has_threshold or arguments.bench or arguments.max_cost is not None
    if needs_detector and len(arguments.detectors or ()) != 1:
        parser.error("give one --detector")


@contextmanager
def open_monitor(arguments: Namespace, log_folder: str | None) -> Iterator["Monitor"]:
    from ..detectors.base import RunContext
    from ..evaluation.scoring import load_and_fit, make_budget
    from ..monitor.monitor import Monitor
    from ..utils.reporting import log

    [option] = arguments.detectors
    loaded = load_and_fit(option.load(), arguments.bench)
    detector, context = loaded.detector, RunContext(budget=make_budget(arguments.max_cost, [loaded]))
    if arguments.monitor:
        monitor = Monitor.load(arguments.monitor, detector, timeout=arguments.timeout, log=log_folder)
    else:
        monitor = Monitor(detector, arguments.threshold, timeout=arguments.timeout, log=log_folder)
    with monitor, loaded.in_context(context):
        log.info(str(monitor.calibration or "The threshold was not calibrated, so nothing is known of its alarms."))
        yield monitor


def listen(host: str, port: int) -> socket.socket:
    from ..utils.errors import RswtError

    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        options = "--port" if host == "127.0.0.1" else "--host or --port"
        raise RswtError(f"Cannot listen at {host}, port {port} ({error}). Give another {options}.") from None
    # Otherwise a reply's body waits 40 ms for the client to acknowledge its header.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
