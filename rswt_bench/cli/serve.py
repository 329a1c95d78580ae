"""The `rswt serve` command."""

import os
from argparse import Namespace
from collections.abc import Sequence

from .common import COMPLETE, new_parser, run
from .listening import add_monitor_options, check_monitor_options, listen, open_monitor

_SHORTEST_TOKEN = 16


def main(argv: Sequence[str] | None = None) -> int:
    """Offer a monitor over HTTP, to agents in any language."""
    parser = new_parser("serve", main.__doc__)
    add_monitor_options(parser, required=True)
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="any but loopback needs a token in $RSWT_TOKEN (default: 127.0.0.1)")
    add("--port", type=int, default=8765, metavar="N", help="0 takes a free one (default: 8765)")
    arguments = parser.parse_args(argv)
    check_monitor_options(parser, arguments)
    return run(parser.prog, _serve, arguments)


def _serve(arguments: Namespace) -> int:
    from ..utils.errors import UsageError, require_extra

    require_extra("serve", "starlette", "uvicorn")
    import uvicorn

    from ..monitor.server import MonitorServer
    from ..utils.network import is_loopback
    from ..utils.reporting import log

    token = os.environ.get("RSWT_TOKEN", "").strip() or None
    if not is_loopback(arguments.host) and len(token or "") < _SHORTEST_TOKEN:
        raise UsageError(
            f"Others can reach {arguments.host}, so set RSWT_TOKEN to a secret of {_SHORTEST_TOKEN} characters or more."
        )
    with open_monitor(arguments, arguments.log) as monitor, listen(arguments.host, arguments.port) as listener:
        log.info(f"Serving {monitor.detector.identity.name} at http://{arguments.host}:{listener.getsockname()[1]}")
        config = uvicorn.Config(MonitorServer(monitor, token).app(), log_level="warning", proxy_headers=False)
        uvicorn.Server(config).run([listener])
    return COMPLETE
