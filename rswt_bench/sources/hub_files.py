from ..utils.hub import SCHEME as SCHEME  # TEMPORARY: now rswt_bench.utils.hub
from ..utils.hub import HubFile as HubFile
from ..utils.hub import hub_files as hub_files
