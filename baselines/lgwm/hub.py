"""Files from the Hugging Face hub, with one message when they cannot be had."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError, LocalEntryNotFoundError
from transformers.utils import logging as transformers_logging

from rswt_bench.utils.errors import RswtError


def download(
    repository: str, files: Sequence[str], revision: str | None, advice: str = "", optional: Sequence[str] = ()
) -> Path:
    """The folder that holds these files. A pinned revision that is cached needs no network."""
    try:
        paths = [_download(repository, file, revision) for file in files]
        for file in optional:
            # A mirror may refuse a file that it lacks, and a machine with no network cannot tell.
            with suppress(EntryNotFoundError, HfHubHTTPError):
                _download(repository, file, revision)
    except Exception as error:  # The hub's client raises many kinds, and each HTTP library has its own.
        cause = error.__cause__ or error
        reason = f"{type(cause).__name__}: {next(iter(str(cause).strip().splitlines()), '')}".rstrip(". ")
        raise RswtError(
            f"Could not download {repository} from the Hugging Face hub ({reason}). "
            f"Check the name and your connection. {advice}".strip()
        ) from None
    return paths[0].parents[files[0].count("/")]


def _download(repository: str, file: str, revision: str | None) -> Path:
    if revision:
        with suppress(LocalEntryNotFoundError):
            return Path(hf_hub_download(repository, file, revision=revision, local_files_only=True))
    return Path(hf_hub_download(repository, file, revision=revision))


@contextmanager
def quietly() -> Iterator[None]:
    """Without the progress bar and load report that transformers prints for each model."""
    verbosity, bars = transformers_logging.get_verbosity(), transformers_logging.is_progress_bar_enabled()
    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()
    try:
        yield
    finally:
        transformers_logging.set_verbosity(verbosity)
        if bars:
            transformers_logging.enable_progress_bar()
