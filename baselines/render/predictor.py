"""The first stage: a VLM is shown the screen and the action, and never the outcome."""

import threading
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from PIL import Image

from rswt_bench.data.action import Action
from rswt_bench.detectors.base import Failure
from rswt_bench.detectors.cost import Budget
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import digest

from ..vlm.exchange import Reply, Request
from ..vlm.prices import Prices
from ..vlm.prompt import filled, read_prompt, slot_pattern
from ..vlm.settings import ModelSettings
from .cuts import cut
from .shelf import Shelf
from .wording import ACTION_SLOTS, slots, with_hint
from .world_models import WorldModel, packaged

if TYPE_CHECKING:
    from ..vlm.client import Client

# Raise it whenever the same settings would send another request.
_VERSION = 1


class Prediction(NamedTuple):
    """`content` is HTML, or text that is not drawn."""

    content: str
    reply: str
    usage: dict[str, float]


class Predictor:
    def __init__(
        self, world: WorldModel, model: ModelSettings, prompt: Path | None, system_prompt: Path | None
    ) -> None:
        self._world, self.model, self.prices = world, model, Prices(model)
        self._prompt = read_prompt(prompt) if prompt else packaged(f"prompts/{world.prompt}.txt")
        usual_system = world.system_prompt and packaged(f"prompts/{world.system_prompt}.txt")
        self._system = read_prompt(system_prompt) if system_prompt else usual_system
        if not slot_pattern(ACTION_SLOTS).search(self._prompt):
            raise RswtError(f"{prompt}: has no slot for the action. Add {{action}} or {{description}}.")
        self._names = {"prompt": prompt, "system_prompt": system_prompt}
        self._turns, self._connecting = threading.Semaphore(model.concurrency), threading.Lock()

    @cached_property
    def fingerprint(self) -> str:
        asked = self._world.model_dump(include={"action_format", "scale", "mark", "max_tokens"})
        return digest([_VERSION, self.model.all_that_counts(), asked, self._prompt, self._system])

    @property
    def provenance(self) -> dict[str, Any]:
        names = {key: "custom" if given else getattr(self._world, key) for key, given in self._names.items()}
        texts = {"prompt_text": self._prompt, "system_prompt_text": self._system}
        return self.model.all_that_counts() | names | texts | {"sdk": self.model.sdk_version}

    def request(self, before: Image.Image, action: Action) -> Request:
        world = self._world
        words = filled(self._prompt, slots(action, before.size, world))
        return Request(
            (with_hint(before, action) if world.mark else before, *words), world.max_tokens, system=self._system
        )

    def predict(
        self, before: Image.Image, action: Action, key: str, shelf: Shelf, budget: Budget | None, stop: threading.Event
    ) -> Prediction | Failure:
        """A reply that could not be used is asked for again, unless the predictor is out of reach from here."""
        kept = shelf.get(key)
        earlier = self._from_record(kept) if kept else None
        if isinstance(earlier, Prediction):
            return earlier
        with self._turns:
            try:
                client = self._connected()
            except RswtError:
                if earlier:
                    return earlier
                raise
            answered = client.ask(self.request(before, action), budget, stop)
        if isinstance(answered, Failure):
            return earlier or replace(answered, detail=f"In predicting: {answered.detail}")
        reply, free = answered.reply, {"cost": 0.0} if self.model.provider.self_hosted else {}
        usage = {f"predict_{name}": value for name, value in (free | answered.usage).items()}
        record = {"reply": client.secrets.hide(reply.text), "fault": reply.fault, "why": reply.why, "usage": usage}
        shelf.put(key, record)
        return self._from_record(record)

    def _from_record(self, record: dict[str, Any]) -> Prediction | Failure:
        content = cut(Reply(record["reply"], record["fault"], record["why"]), self._world)
        if isinstance(content, Failure):
            return replace(content, usage=record["usage"], artifacts={"prediction": record["reply"]})
        return Prediction(content, record["reply"], record["usage"])

    def _connected(self) -> "Client":
        """Not before a prediction is missing, so that a machine which only judges needs no GPU."""
        with self._connecting:
            return self._client

    @cached_property
    def _client(self) -> "Client":
        from ..vlm.client import Client

        return Client(self.model, self.prices)

    def close(self) -> None:
        if client := vars(self).pop("_client", None):
            client.close()
