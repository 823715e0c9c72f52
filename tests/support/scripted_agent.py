"""An HTTP agent that counts what it is sent, and misbehaves when the utterance tells it to."""

import asyncio
import threading
from collections import Counter

from aiohttp import web


class ScriptedAgent:
    """Runs in a thread of its own, so that it serves synchronous tests and other processes too.

    It routes to `Echo` and uses the action `Repeat`, unless the utterance starts with `wrong`, `hang`, `hold` (until
    `release()`), `500` or `nonsense`. `on_message` may return a reply, or an aiohttp response, in place of that.
    """

    def __init__(self):
        self.delay = 0
        self.on_message = None
        self.requests = []
        self.headers = []
        self.active = self.most_active = 0

    @property
    def heard(self):
        return Counter(request["utterance"] for request in list(self.requests))

    def config(self, **more):
        return {"connector": {"kind": "http", "url": self.url}, **more}

    def release(self):
        self._loop.call_soon_threadsafe(self._released.set)

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._released = asyncio.Event()
        app = web.Application(client_max_size=50_000_000)
        app.router.add_post("/chat", self._chat)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.01)
        self._loop.run_until_complete(self._runner.setup())
        self._loop.run_until_complete(web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start())
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/chat"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *error):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _chat(self, request):
        body = await request.json()
        self.requests.append(body)
        self.headers.append(request.headers)
        self.active += 1
        self.most_active = max(self.most_active, self.active)
        try:
            reply = self.on_message(body) if self.on_message else None
            await asyncio.sleep(self.delay)
            reply = await self._usual_reply(body["utterance"]) if reply is None else reply
            return reply if isinstance(reply, web.StreamResponse) else web.json_response(reply)
        finally:
            self.active -= 1

    async def _usual_reply(self, utterance):
        order = utterance.partition(" ")[0]
        if order == "hang":
            await asyncio.Event().wait()
        if order == "hold":
            await self._released.wait()
        if order == "500":
            return web.Response(status=500, text="broken")
        if order == "nonsense":
            return web.Response(text="<html>")
        action = {"name": "Repeat", "input": {"text": utterance}, "output": {"length": len(utterance)}}
        return {
            "response": f"You said: {utterance}",
            "topic": "Other" if order == "wrong" else "Echo",
            "actions": [action],
        }


def suite(utterances, subject="Desk", **checks):
    """A spec whose cases the agent passes, unless an utterance says otherwise. A number gives that many cases."""
    if isinstance(utterances, int):
        utterances = [f"case {number}" for number in range(utterances)]
    checks = checks or {"expectedTopic": "Echo", "expectedActions": ["Repeat"]}
    cases = [{"utterance": utterance, **checks} for utterance in utterances]
    return {"name": "Checks", "subjectType": "AGENT", "subjectName": subject, "testCases": cases}
