"""A browser-use agent whose model is a script. It runs in that package's own environment: see `guard_agents.py`."""

import asyncio
import json
import sys
import time
from itertools import pairwise
from pathlib import Path

from browser_harness import _ipc
from browser_use import Agent, Browser
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

# The one thing that browser-harness 0.1.13 lacks for browser-use 1.0: the name of the user of its tabs.
if not hasattr(_ipc, "owner"):
    _ipc.owner = lambda: "default"

# As the package's prompt tells a model to: find the control in the accessibility tree, and click its middle.
FIND = """
nodes = cdp("Accessibility.getFullAXTree")["nodes"]
[node] = [one["backendDOMNodeId"] for one in nodes if one.get("name", {{}}).get("value") == {name!r}
          and one["role"]["value"] in ("link", "button", "textbox")]
cdp("DOM.scrollIntoViewIfNeeded", backendNodeId=node)
quad = cdp("DOM.getBoxModel", backendNodeId=node)["model"]["content"]
"""
CELLS = {
    "open": "new_tab({name!r}); wait_for_load()",
    "click": FIND + "click_at_xy(sum(quad[0::2]) / 4, sum(quad[1::2]) / 4); wait_for_load()",
    "type": FIND + "cdp('DOM.focus', backendNodeId=node); type_text({text!r})",
    "script": "js({name!r})",
}


async def main(address, steps, out, with_screenshots):
    cells = [
        CELLS[kind].format(name=name, text=text) + "\nscreenshot()" * with_screenshots for kind, name, text in steps
    ]
    calls = iter([*(("python", {"code": cell}) for cell in cells), ("finish", {"result": "ok", "success": True})])
    seen = []

    def answer(messages, info):
        returned = " ".join(str(part.content) for part in messages[-1].parts if hasattr(part, "tool_name"))
        seen.append((time.perf_counter(), returned))
        return ModelResponse(parts=[ToolCallPart(*next(calls))])

    async def stream(messages, info):
        [call] = answer(messages, info).parts
        yield {0: DeltaToolCall(call.tool_name, json.dumps(call.args))}

    model = FunctionModel(answer, stream_function=stream)
    agent = Agent("Do the steps.", llm=model, browser=Browser(cdp_url=address), judge=False, workspace=out.parent)
    await agent.run(max_steps=len(steps) + 2)
    results = [
        (returned if "Error" in returned else None, end - start) for (start, _), (end, returned) in pairwise(seen)
    ]
    out.write_text(json.dumps(results))


asyncio.run(main(sys.argv[1], json.loads(sys.argv[2]), Path(sys.argv[3]), sys.argv[4] == "True"))
