"""The record on disk of the batches that may be running or hold answers: one file for each."""

import os
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

from rswt_bench.utils.cache import archive
from rswt_bench.utils.files import StoredFormat

from .messages import Reply

FORMAT = StoredFormat("rswt-batch")
TRIAL_FORMAT = StoredFormat("rswt-batch-trial")


class Batch(BaseModel):
    """A batch of requests. It is saved before it is created, so `batch_id` is None until that is known to have worked.

    `reserved` is the most that it can cost. `others` are batches that looked like it, and turned out not to be. Once it
    has ended, `replies` and `failures` hold its answers by request id, until the score cache has them.
    `stop` says why no more may be sent, if it was cancelled or failed. It `is_fresh` while a fresh run waits for it.
    """

    tag: str
    request_ids: list[str]
    created: float
    reserved: float
    batch_id: str | None = None
    others: list[str] = []
    is_fresh: bool = False
    has_ended: bool = False
    stop: str | None = None
    replies: dict[str, Reply] = {}
    failures: dict[str, tuple[str, str]] = {}

    @property
    def missing(self) -> list[str]:
        """The requests with no answer yet."""
        return [one for one in self.request_ids if one not in self.replies and one not in self.failures]

    def custom_id(self, request_id: str) -> str:
        """What the provider knows a request by. With the tag in it, no other batch's answer is taken for it."""
        return f"{self.tag}-{request_id}"


class BatchJournal:
    """The batches of one judge, in `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __iter__(self) -> Iterator[Batch]:
        fix = "Find the batch at the provider before you delete this file, or its requests are paid for again."
        batches = [FORMAT.read(path, Batch, fix) for path in self.folder.glob("*.json")]
        return iter(sorted(batches, key=lambda batch: batch.created))

    def request_ids(self) -> set[str]:
        return {request_id for batch in self for request_id in batch.request_ids}

    def path(self, batch: Batch) -> Path:
        return self.folder / f"{batch.tag}.json"

    @property
    def has_passed_trial(self) -> bool:
        """Whether a batch of this judge has given usable replies."""
        return self.folder.with_suffix(".trial").exists()

    def pass_trial(self) -> None:
        TRIAL_FORMAT.write(self.folder.with_suffix(".trial"), {})

    def archive_leftovers(self) -> None:
        """Set aside the answers that earlier runs downloaded. A batch that is yet to be collected stays."""
        for batch in self:
            if batch.has_ended and not batch.is_fresh:
                archive(self.path(batch))

    def save(self, batch: Batch) -> None:
        """Write the batch so that it survives a power cut, or delete it if no request is left in it."""
        path = self.path(batch)
        if not batch.request_ids:
            path.unlink(missing_ok=True)
            return
        FORMAT.write(path, batch.model_dump(mode="json"))
        with path.open("rb+") as stream:
            os.fsync(stream.fileno())
