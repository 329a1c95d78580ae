"""The loopback model server, with the batch life cycles that OpenAI, Anthropic and Gemini document."""

import json
import re
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email import message_from_bytes
from itertools import count
from urllib.parse import urlsplit

from model_server import Handler, ModelServer, Raw

# What `behave` returns for a request that the batch did not reach before it expired.
EXPIRED = Raw(None)


@dataclass
class Job:
    """A batch. Its requests are run when it is created, and it has ended once it has been polled twice.

    `end` is "cancelled", "failed" or "queue_full" for one that did not run its course.
    """

    id: str
    tag: str | None
    responses: dict
    polls: int = 0
    created: float = field(default_factory=time.time)
    end: str | None = None
    upload: str | None = None

    @property
    def has_ended(self):
        return self.polls >= 2

    @property
    def results(self):
        """In another order than that of the requests."""
        return list(self.responses.items())[::-1]


def _lines(values):
    return Raw(200, "".join(json.dumps(value) + "\n" for value in values), {"content-type": "application/jsonl"})


class _OpenAI:
    def __init__(self):
        self.files, self.uploads = {}, count()

    def upload(self, data, content_type):
        parts = message_from_bytes(f"Content-Type: {content_type}\r\n\r\n".encode() + data).get_payload()
        name = f"file-{next(self.uploads)}"
        self.files[name] = next(part for part in parts if part.get_filename()).get_payload(decode=True)
        return {"id": name, "object": "file"}

    def requests(self, body):
        lines = list(map(json.loads, self.files[body["input_file_id"]].splitlines()))
        assert {line["url"] for line in lines} == {body["endpoint"]}
        return body["metadata"]["rswt"], {line["custom_id"]: line["body"] for line in lines}

    def describe(self, job):
        shown = {"id": job.id, "created_at": int(job.created), "metadata": {"rswt": job.tag}, "status": "in_progress"}
        status = "expired" if EXPIRED in job.responses.values() else "completed"
        ended = {"status": status, "output_file_id": f"{job.id}.output", "error_file_id": f"{job.id}.error"}
        statuses = [raw.status for raw in job.responses.values() if raw is not EXPIRED]
        counts = {"completed": statuses.count(200), "failed": len(statuses) - statuses.count(200)}
        ended |= {"input_file_id": job.upload, "request_counts": counts}
        if job.end == "cancelled":
            ended["status"] = "cancelled"
        elif job.end:
            code = "token_limit_exceeded" if job.end == "queue_full" else "invalid_request"
            ended = {"status": "failed", "input_file_id": job.upload, "errors": {"data": [{"code": code}]}}
        return shown | ended if job.has_ended else shown

    def listing(self, jobs):
        return {"data": jobs, "has_more": False}

    def results(self, job, part):
        def line(name, raw):
            if raw is EXPIRED:
                return {"custom_id": name, "response": None, "error": {"code": "batch_expired"}}
            return {"custom_id": name, "response": {"status_code": raw.status, "body": raw.body}, "error": None}

        return _lines(line(name, raw) for name, raw in job.results if (raw.status == 200) == (part == "output"))


class _Anthropic:
    def __init__(self, server):
        self.server = server

    def requests(self, body):
        assert all(re.fullmatch(r"[\w-]{1,64}", request["custom_id"]) for request in body["requests"])
        return None, {request["custom_id"]: request["params"] for request in body["requests"]}

    def describe(self, job):
        return {
            "id": job.id,
            "created_at": datetime.fromtimestamp(job.created, UTC).isoformat(),
            "processing_status": "ended" if job.has_ended else "in_progress",
            "request_counts": {"processing": len(job.responses), "succeeded": 0, "errored": 0},
            "results_url": f"{self.server.url('anthropic')}/v1/messages/batches/{job.id}/results",
        }

    def listing(self, jobs):
        return {"data": jobs, "has_more": False}

    def results(self, job, part):
        def result(raw):
            if raw is EXPIRED:
                return {"type": "canceled" if job.end else "expired"}
            if raw.status == 200:
                return {"type": "succeeded", "message": raw.body}
            kind = "api_error" if raw.status >= 500 else "invalid_request_error"
            return {"type": "errored", "error": {"type": "error", "error": {"type": kind, "message": "Failed."}}}

        return _lines({"custom_id": name, "result": result(raw)} for name, raw in job.results)


class _Google:
    def requests(self, body):
        entries = body["batch"]["inputConfig"]["requests"]["requests"]
        return body["batch"]["displayName"], {entry["metadata"]["key"]: entry["request"] for entry in entries}

    def describe(self, job):
        metadata = {"displayName": job.tag, "state": "BATCH_STATE_RUNNING"}
        if job.has_ended and job.end:
            entries = [{"metadata": {"key": name}, "response": raw.body} for name, raw in job.results if raw.status]
            output = {"inlinedResponses": {"inlinedResponses": entries}}
            metadata |= {"state": f"BATCH_STATE_{job.end.upper()}", "output": output}
        elif job.has_ended and all(raw is EXPIRED for raw in job.responses.values()):
            metadata["state"] = "BATCH_STATE_EXPIRED"
        elif job.has_ended:
            entries = [{"metadata": {"key": name}} | self._outcome(raw) for name, raw in job.results]
            output = {"inlinedResponses": {"inlinedResponses": entries}}
            metadata |= {"state": "BATCH_STATE_SUCCEEDED", "output": output}
        return {"name": f"batches/{job.id}", "metadata": metadata}

    def _outcome(self, raw):
        if raw.status == 200:
            return {"response": raw.body}
        return {"error": {"code": 3 if raw.status == 400 else 13, "message": "Failed."}}

    def listing(self, jobs):
        return {"operations": jobs}


class _BatchHandler(Handler):
    def do_POST(self):
        server, api = self.server, self.server.api
        if not re.search(r"/files$|/batches$|:batchGenerateContent$", self.path):
            return super().do_POST()
        data = self.rfile.read(int(self.headers["content-length"]))
        if self.path.endswith("/files"):
            return self._reply("upload", Raw(200, api.upload(data, self.headers["content-type"])))
        if refusal := server.at_stage("before create"):
            return self._send(refusal)
        tag, bodies = api.requests(json.loads(data))
        end, run = server.fate(len(bodies))
        answers = dict.fromkeys(bodies, EXPIRED)
        for name in list(bodies)[:run]:
            answers[name] = server.answer(server.wire, "/m:", {}, json.dumps(bodies[name]).encode())
        job = Job(f"batch{len(server.jobs)}", tag, answers, end=end, upload=json.loads(data).get("input_file_id"))
        server.jobs[job.id] = job
        return self._reply("create", Raw(200, api.describe(job)))

    def do_GET(self):
        server, api, path = self.server, self.server.api, urlsplit(self.path).path
        if path.endswith("/batches"):
            return self._reply("list", Raw(200, api.listing([api.describe(job) for job in server.jobs.values()][::-1])))
        job_id, part = re.search(r"(batch\d+)[./]?(output|error|results)?", path).groups()
        job = server.jobs[job_id]
        if part:
            return self._reply("results", api.results(job, part))
        job.polls += 1
        # Gemini's results come with the status.
        return self._reply("results" if job.has_ended else "poll", Raw(200, api.describe(job)))

    def do_DELETE(self):
        self.server.api.files.pop(self.path.rpartition("/")[2], None)
        self._send(Raw(200, {"deleted": True}))

    def _reply(self, stage, raw):
        self._send(self.server.at_stage(stage) or raw)


class BatchServer(ModelServer):
    """`at_stage` is called with the name of each stage before its reply goes, and may return a Raw to send instead.

    `fate` gives, for a new batch's size, its `end` and the number of its requests that are run.
    """

    handler = _BatchHandler

    def __init__(self, wire, **options):
        super().__init__(**options)
        self.wire, self.jobs, self.at_stage = wire, {}, lambda stage: None
        self.fate = lambda size: (None, size)
        self.api = {"openai": _OpenAI(), "anthropic": _Anthropic(self), "google": _Google()}[wire]
