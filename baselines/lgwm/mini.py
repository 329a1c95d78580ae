"""`lgwm-mini`: the trainer's smallest preset, run once for each training split and kept in the user's cache."""

from filelock import FileLock

from rswt_bench.benchmark.storage import Split
from rswt_bench.utils.cache import cache_folder
from rswt_bench.utils.files import digest
from rswt_bench.utils.reporting import log

from .checkpoint import CONFIG, Checkpoint
from .devices import choose_device
from .encoder import DINOV2_REVISIONS, pretrained_encoder
from .network import Network
from .training.job import Job
from .training.settings import FEWEST_TRANSITIONS, resolve
from .training.team import Team

# Raise it whenever the fitting changes in a way that the settings do not show.
_METHOD_VERSION = 2


def fitted_mini(train: Split, seed: int, device: str) -> Checkpoint | None:
    """None if there is too little to learn from."""
    real = [item for item in train.items if item.is_real]
    if (count := len({item.input_key for item in real})) < FEWEST_TRANSITIONS:
        return None
    data = sorted((item.base_source, item.base_episode, item.base_step, item.input_key) for item in real)
    recipe = resolve("mini", None, {"seed": seed, "held_out": 0})
    key = digest([recipe.record(), DINOV2_REVISIONS["small"], data, _METHOD_VERSION])
    folder = cache_folder("lgwm-mini") / key[:16]
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / CONFIG).exists():
            log.info(f"Fitting lgwm-mini on {count:,} real training transitions. A thousand take a minute or two.")
            Job([train], key, folder, recipe, Team(choose_device(device))).finish()
            log.info(f"Saved lgwm-mini. To use it elsewhere: --detector lgwm-mini --set weights={folder}")
    return Checkpoint.open(folder)


def bare_encoder() -> tuple[str, Network]:
    """The mini model uncentred, with an untrained predictor, and its identity."""
    config = resolve("mini", None, {"centred": False}).model
    identity = f"{DINOV2_REVISIONS['small']} {config.encoder_hw} {config.encoder_depth}"
    return identity, Network(config, pretrained_encoder(config)).eval()
