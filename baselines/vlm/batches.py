"""Asking through a provider's batch API, so that no kill at any moment loses a batch or pays for a request twice.

No create call is safe to repeat. So a batch is journaled before it is created, and is looked for at the provider if the
reply never came. Its answers are journaled before they are handed on, and are dropped only once they have been.
A judge's first batch is a trial of a few requests, since a batch API can treat a request otherwise than the usual one.
"""

import json
import os
import secrets
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, NamedTuple

from pydantic import BaseModel

from rswt_bench.detectors.base import Failure, RunContext, Score
from rswt_bench.utils.cache import archive, exclusive
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import StoredFormat
from rswt_bench.utils.reporting import log

from .client import ChatClient
from .messages import TRANSIENT, Reply, Request, RequestError

FORMAT = StoredFormat("rswt-batch")
TRIAL_FORMAT = StoredFormat("rswt-batch-trial")
FIRST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 1.0, 60.0
# How long a batch may take to show in the provider's list. After that, one that is not there was never created.
LISTING_SECONDS = 30.0
_CLOCK_SKEW_SECONDS = 900
# Gemini's first tier queues about 1,150 of our requests.
_MAX_REQUESTS = 1000
_TRIAL_REQUESTS = 4
# The failures of a request that was not run, or not to the end.
_SENT_AGAIN = (*TRANSIENT, "expired")
# The failures after which the server may have acted on the request all the same.
_POSSIBLY_RECEIVED = ("server_error", "timeout", "connection_lost", "garbled")

Answers = Iterator[tuple[int, Score | Failure]]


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


def requests_in(batches: Iterable[Batch]) -> set[str]:
    return {request_id for batch in batches for request_id in batch.request_ids}


@dataclass
class BatchJournal:
    """The record of one judge's batches that may be running or hold answers: a file in `folder` for each."""

    folder: Path

    def __iter__(self) -> Iterator[Batch]:
        fix = "Find the batch at the provider before you delete this file, or its requests are paid for again."
        batches = [FORMAT.read(path, Batch, fix) for path in self.folder.glob("*.json")]
        return iter(sorted(batches, key=lambda batch: batch.created))

    def path(self, batch: Batch) -> Path:
        return self.folder / f"{batch.tag}.json"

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


class _Spooled(NamedTuple):
    """Where a request's body is in the temporary file, and the most that the request can cost."""

    offset: int
    size: int
    max_cost: float


class BatchRun:
    """One command's requests. Their bodies wait in a temporary file, since they would not fit in memory."""

    def __init__(
        self, client: ChatClient, read: Callable[[Reply], Score | Failure], journal: BatchJournal, context: RunContext
    ) -> None:
        self._client = client
        self._connection = client.connect()
        self._read = read
        self._journal = journal
        self._context = context
        self._passed_trial = journal.folder.with_suffix(".trial")  # a file that exists once a batch gave usable replies
        self._trial_answers: list[Score | Failure] = []
        self._queue_size: int | None = None  # the requests that the provider is taken to queue, once it refused more
        self._stop: str | None = None
        self._downloads: Counter[str] = Counter()  # by a batch's tag
        self._indices: defaultdict[str, list[int]] = defaultdict(list)  # by request id, those still to be answered
        self._spooled: dict[str, _Spooled] = {}
        self._attempts: Counter[str] = Counter()
        self._failed_creates = 0
        self._open: list[Batch] = []

    def ask(self, requests: Iterable[tuple[int, Request]], wait_seconds: float | None, needs_trial: bool) -> Answers:
        """Yield each request's index and answer. After `wait_seconds`, it raises, and leaves the batches running."""
        folder = self._journal.folder
        busy = f"{folder}: another run is collecting this judge's batches. Wait for it."
        with exclusive(folder.with_suffix(".lock"), busy), TemporaryFile() as self._spool:
            self._is_on_trial = needs_trial and not self._passed_trial.exists()
            for index, request in requests:
                self._add(index, request)
            yield from self._answers(wait_seconds)

    def _add(self, index: int, request: Request) -> None:
        request_id = request.digest
        self._indices[request_id].append(index)
        if request_id not in self._spooled:
            body = json.dumps(self._connection.body(request)).encode()
            max_cost = self._client.prices.reservation(request, in_batch=True)
            self._spooled[request_id] = _Spooled(self._spool.tell(), len(body), max_cost)
            self._spool.write(body)

    def _body(self, request_id: str) -> Any:
        self._spool.seek(self._spooled[request_id].offset)
        return json.loads(self._spool.read(self._spooled[request_id].size))

    def _answers(self, wait_seconds: float | None) -> Answers:
        started, pause = time.monotonic(), FIRST_POLL_SECONDS
        self._open = [batch for batch in self._journal if self._indices.keys() & set(batch.request_ids)]
        for batch in self._open:
            self._spend(batch.reserved)
            if self._context.fresh:
                batch.is_fresh = True
                self._journal.save(batch)
        if self._open:
            log.info(f"{self._in_flight():,} requests are in batches from an earlier run.")
        # Those batches come first, since one may have been cancelled.
        yield from self._collect()
        self._submit()
        while self._indices:
            yield from self._collect()
            if not self._indices:
                return
            # What is left goes only now, when the budget and the provider's queue have room again.
            if not self._open:
                self._submit()
            if wait_seconds is not None and time.monotonic() - started >= wait_seconds:
                waiting = f", and {unsent:,} more wait for those" if (unsent := len(self._unsent())) else ""
                raise RswtError(
                    f"{self._in_flight():,} requests are in batches{waiting}. To collect them, run this again later."
                )
            time.sleep(pause)
            pause = min(1.5 * pause, _LONGEST_POLL_SECONDS)

    def _collect(self) -> Answers:
        """Yield the answers of the batches that have ended, and close those. It raises if nothing more may be sent."""
        for batch in list(self._open):
            if not (batch.has_ended or self._poll(batch)):
                continue
            unwanted = [request_id for request_id in batch.replies if request_id not in self._indices]
            answers = dict(self._final_answers(batch))
            for request_id, answer in answers.items():
                yield from ((index, answer) for index in self._indices.pop(request_id, []))
            if self._is_on_trial:
                self._judge_trial(answers.values())
            self._note_end(batch)
            self._settle(batch, unwanted)
        if self._stop and self._indices:
            running = f" {self._in_flight():,} requests are still in other batches." if self._open else ""
            raise RswtError(self._stop + running)

    def _in_flight(self) -> int:
        return sum(len(batch.request_ids) for batch in self._open)

    def _unsent(self) -> list[str]:
        in_batches = requests_in(self._open)
        return [request_id for request_id in self._indices if request_id not in in_batches]

    def _submit(self) -> None:
        """Create batches of the requests that are in none, as far as the trial, the budget and the provider allow."""
        if self._open and (self._is_on_trial or self._queue_size):
            return
        left = self._unsent()[: self._queue_size]
        if self._is_on_trial and len(left) > _TRIAL_REQUESTS:
            left = left[:_TRIAL_REQUESTS]
            log.info(f"This judge's first batch is a trial. The rest follow if its {len(left)} replies are usable.")
        while left and (chosen := self._next_requests(left)) and self._create(chosen):
            left = left[len(chosen) :]

    def _next_requests(self, left: list[str]) -> list[str]:
        """As many as fit one batch and the budget. With nothing running, at least one, for the budget to refuse."""
        size, cost = 0, 0.0
        for count, request_id in enumerate(left[:_MAX_REQUESTS]):
            size += self._spooled[request_id].size
            cost += self._spooled[request_id].max_cost
            if self._context.budget and cost > self._context.budget.available:
                return left[:count] if self._open else left[: max(count, 1)]
            if count and size > self._connection.max_batch_bytes:
                return left[:count]
        return left[:_MAX_REQUESTS]

    def _create(self, request_ids: list[str]) -> bool:
        """Whether the batch is known to have been created. If that is unknown, it stays open, to be looked for."""
        reserved = sum(self._spooled[request_id].max_cost for request_id in request_ids)
        self._spend(reserved, may_refuse=True)
        batch = Batch(tag=secrets.token_hex(8), request_ids=request_ids, created=0, reserved=reserved)
        batch.is_fresh = self._context.fresh
        bodies = {batch.custom_id(request_id): self._body(request_id) for request_id in request_ids}
        prepared = self._client.retried(self._connection.batch_prepare, bodies)
        batch.created = time.time()
        self._journal.save(batch)
        self._open.append(batch)
        try:
            batch.batch_id = self._connection.call(self._connection.batch_create, prepared, batch.tag)
        except RequestError as error:
            if error.reason not in _POSSIBLY_RECEIVED:
                self._forget(batch, error)
            return False
        except RswtError:
            self._close(batch, cost=0, remaining=[])
            raise
        self._journal.save(batch)
        log.info(f"Sent {len(request_ids):,} requests as the batch {batch.batch_id}. Ctrl-C leaves it running.")
        return True

    def _forget(self, batch: Batch, error: RequestError) -> None:
        """Drop a batch that the provider does not have. Its requests are sent again, unless that is hopeless."""
        size = len(batch.request_ids)
        self._close(batch, cost=0, remaining=[])
        # While other batches run, a refusal may only mean that the provider's queue is full.
        if not self._open:
            self._failed_creates += 1
            if error.reason == "rate_limited" and self._failed_creates > 1:
                self._queue_size = max(size // 2, 1)
        if error.reason not in TRANSIENT or self._failed_creates > self._client.settings.retries:
            raise RswtError(f"A batch could not be created. {error.detail}")

    def _poll(self, batch: Batch) -> bool:
        """Whether the batch has ended, and has no more answers to give for now. Those are then in the journal."""
        if not batch.batch_id and not self._find(batch):
            return False
        try:
            ended = self._client.retried(self._connection.batch_result, batch.batch_id)
        except RswtError as error:
            problem = f"The batch {batch.batch_id} could not be collected. {error}"
            raise RswtError(f"{problem} {self._way_out(batch)}") from None
        if not ended:
            return False
        if ended.answers and not any(name.startswith(batch.tag) for name in ended.answers):
            batch.others.append(str(batch.batch_id))
            batch.batch_id = None
            self._journal.save(batch)
            return False
        why = self._connection.secrets.hide(ended.why)
        for request_id in batch.request_ids:
            answer = ended.answers.get(batch.custom_id(request_id))
            if isinstance(answer, Reply):
                batch.replies[request_id] = replace(answer, usage=self._client.prices.usage_of(answer, in_batch=True))
            elif isinstance(answer, RequestError):
                batch.failures[request_id] = answer.reason, answer.detail
            elif ended.end != "done" and not ended.is_cut_short:
                batch.failures[request_id] = "queue_full" if ended.end == "queue_full" else "expired", why
        if ended.end in ("cancelled", "failed"):
            batch.stop = f"{batch.batch_id}: {why} So nothing more was sent. To send what is left, run this again."
        batch.has_ended = not batch.missing
        self._journal.save(batch)
        self._downloads[batch.tag] += 1
        return batch.has_ended or self._downloads[batch.tag] > self._client.settings.retries

    def _way_out(self, batch: Batch) -> str:
        return f"If the provider has lost them, delete {self._journal.path(batch)} to pay for its requests again."

    def _find(self, batch: Batch) -> bool:
        """Look for a batch whose create call had no reply."""
        was_due = time.time() - batch.created > LISTING_SECONDS
        since = batch.created - _CLOCK_SKEW_SECONDS
        found = self._client.retried(self._connection.batch_find, batch.tag, len(batch.request_ids), since)
        batch.batch_id = next((batch_id for batch_id in found if batch_id not in batch.others), None)
        if batch.batch_id:
            self._journal.save(batch)
        elif was_due:
            self._forget(batch, RequestError("connection_lost", "Its create call had no reply, and it is not listed."))
        return batch.batch_id is not None

    def _final_answers(self, batch: Batch) -> Iterator[tuple[str, Score | Failure]]:
        """The answers by request id. A request that expired or met a passing fault is left to be sent again."""
        for request_id, (reason, detail) in batch.failures.items():
            if reason == "queue_full" or (reason in _SENT_AGAIN and batch.stop):
                continue
            self._attempts[request_id] += 1
            if reason not in _SENT_AGAIN or self._attempts[request_id] > self._client.settings.retries:
                yield request_id, Failure(reason, detail)
        for request_id, reply in batch.replies.items():
            yield request_id, self._read(reply)

    def _judge_trial(self, new_answers: Iterable[Score | Failure]) -> None:
        """Pass or fail the trial, unless the answers that it still lacks could change the verdict."""
        answers = self._trial_answers
        answers.extend(new_answers)
        failures = [answer for answer in answers if isinstance(answer, Failure)]
        half = max(len(answers), _TRIAL_REQUESTS) / 2
        if len(answers) - len(failures) >= half:
            self._is_on_trial = False
            TRIAL_FORMAT.write(self._passed_trial, {})
        elif len(failures) > half:
            self._stop = (
                f"{len(failures)} of the {len(answers)} requests of a trial batch failed, so no more were sent. The "
                f"first failed with {failures[0].reason}. {failures[0].detail} Leave out batch=true, or send them all "
                "the same with --set first_contact=false."
            )

    def _note_end(self, batch: Batch) -> None:
        """Take from the way that a batch ended whether more may be sent, and how much at a time."""
        size = len(batch.request_ids)
        if batch.missing:
            self._stop = (
                f"The results of the batch {batch.batch_id} lack {len(batch.missing):,} answers that were paid for. "
                f"Run this again to download them anew. {self._way_out(batch)}"
            )
        elif batch.stop:
            self._stop = batch.stop
        elif refusal := next((detail for reason, detail in batch.failures.values() if reason == "queue_full"), None):
            # Beside other batches, it may be those that fill the queue.
            room = size if len(self._open) > 1 else size // 2
            self._queue_size = room
            if room:
                log.warning(f"The provider's queue is full. Batches go one at a time, of {room:,} requests.")
            else:
                self._stop = f"The provider's queue has no room for one request. {refusal} Run this again later."

    def _spend(self, dollars: float, may_refuse: bool = False) -> None:
        """Charge the budget. A batch is charged the most that it can cost, and gets the rest back when it is closed."""
        if budget := self._context.budget:
            with budget.reserve(dollars if may_refuse else 0) as charge:
                charge.dollars = dollars

    def _settle(self, batch: Batch, unwanted: list[str]) -> None:
        """Charge an ended batch's cost, and keep of it only the `unwanted` replies and the missing requests."""
        each, missing = batch.reserved / len(batch.request_ids), batch.missing
        unread = len(missing) + sum(reason == "garbled" for reason, _ in batch.failures.values())
        cost = each * unread + sum(reply.usage.get("cost", each) for reply in batch.replies.values())
        # Answers that this run has no use for were paid for too, and are kept for the run that has.
        batch.replies = {request_id: batch.replies[request_id] for request_id in unwanted}
        batch.failures = {}
        batch.stop = None
        batch.is_fresh = batch.is_fresh and bool(missing)
        self._close(batch, cost, remaining=unwanted + missing)

    def _close(self, batch: Batch, cost: float, remaining: list[str]) -> None:
        # Answers that an earlier run left in the journal have been charged for.
        if batch.reserved:
            self._spend(cost - batch.reserved)
        batch.request_ids, batch.reserved = remaining, 0
        self._journal.save(batch)
        self._open.remove(batch)
