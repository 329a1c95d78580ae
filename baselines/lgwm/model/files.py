"""The files of stored weights, and finding their folder on disk or on the hub. This module does not import PyTorch."""

from pathlib import Path

from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.hub import HubAddress, download_model

CONFIG_FILE = "config.json"
TENSORS_FILE = "model.safetensors"
RECORD_FILE = "seen.json"
WEIGHTS_FOLDER = "lgwm-online"
_RELEASED_REPOSITORY = "jiamingzz/lgwm"


def find_folder(given: str, subfolder: str, tensors_file: str, advice: str) -> Path:
    """The folder of weights or of a head, given as `released`, a path, or a hub repository with that `subfolder`."""
    path = Path(given).expanduser()
    is_repository = HubAddress.parse(given) == HubAddress(given) and not path.parent.exists()
    if given == "released" or is_repository:
        repository = _RELEASED_REPOSITORY if given == "released" else given
        files = [f"{subfolder}/{CONFIG_FILE}", f"{subfolder}/{tensors_file}"]
        return download_model(repository, files, None, advice, optional=[f"{subfolder}/{RECORD_FILE}"]) / subfolder
    if not path.exists():
        raise RswtError(f"{path}: no such folder. Give one that holds {CONFIG_FILE} and {tensors_file}.")
    folder = path if path.is_dir() else path.parent
    return folder / subfolder if (folder / subfolder).is_dir() else folder
