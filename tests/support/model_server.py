"""A scripted OpenAI-compatible server on loopback.

async with ModelServer("Hello", {"explanation": "Fine", "score": 5}, failure(429)) as server:
    ...  # call server.url; server.bodies holds what was sent
"""

import asyncio
import inspect
import json
from collections import deque

from aiohttp import web
from aiohttp.test_utils import TestServer

USAGE = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}


def completion(content=None, *, finish_reason="stop", usage=USAGE, **message):
    """A chat completion; other keywords, such as `refusal`, go into its message."""
    choice = {
        "index": 0,
        "finish_reason": finish_reason,
        "message": {"role": "assistant", "content": content, **message},
    }
    return web.json_response({"object": "chat.completion", "model": "scripted", "choices": [choice], "usage": usage})


def tool_calls(*calls):
    """A completion that calls tools, each a `(name, arguments)`. Arguments given as text are sent as they are."""
    listed = [
        {
            "id": f"call_{number}",
            "type": "function",
            "function": {"name": name, "arguments": given if isinstance(given, str) else json.dumps(given)},
        }
        for number, (name, given) in enumerate(calls, 1)
    ]
    return completion(finish_reason="tool_calls", tool_calls=listed)


def embeddings(*vectors):
    data = [{"object": "embedding", "index": index, "embedding": vector} for index, vector in enumerate(vectors)]
    return web.json_response({"object": "list", "data": data, "usage": {"prompt_tokens": 5, "total_tokens": 5}})


def failure(status, message="Scripted failure", *, headers=None, **error):
    """An error as OpenAI words it; keywords such as `code` and `param` go into it. It asks for no wait by default."""
    body = {"error": {"message": message, **error}}
    return web.json_response(body, status=status, headers={"Retry-After": "0"} if headers is None else headers)


class ModelServer:
    """Answers with `replies` in order, then with `default`, or with a 400 if there is none.

    A reply is the message's text; a dict, sent as JSON text; a response made above, good for one use; or a
    function, plain or async, from the request's body to one of these.
    """

    def __init__(self, *replies, default=None, delay=0.0):
        self.replies = deque(replies)
        self.default = default
        self.delay = delay
        self.bodies = []
        self.headers = []
        self.most_at_once = 0
        self._at_once = 0
        application = web.Application(client_max_size=50_000_000)
        application.router.add_post("/v1/chat/completions", self._answer)
        application.router.add_post("/v1/embeddings", self._answer)
        self._server = TestServer(application, host="127.0.0.1")

    async def __aenter__(self):
        await self._server.start_server()
        self.url = str(self._server.make_url("/v1"))
        return self

    async def __aexit__(self, *_):
        await self._server.close()

    def script(self, *replies):
        self.replies.extend(replies)

    def prompt(self, index=-1):
        """The text of all the messages of one request."""
        return "\n".join(message.get("content") or "" for message in self.bodies[index]["messages"])

    async def _answer(self, request):
        body = await request.json()
        self.bodies.append(body)
        self.headers.append(request.headers)
        reply = self.replies.popleft() if self.replies else self.default
        self._at_once += 1
        self.most_at_once = max(self.most_at_once, self._at_once)
        try:
            await asyncio.sleep(self.delay)
            if callable(reply):
                reply = reply(body)
            if inspect.isawaitable(reply):
                reply = await reply
        finally:
            self._at_once -= 1
        if reply is None:
            return failure(400, "The script has no reply left")
        if isinstance(reply, web.StreamResponse):
            return reply
        return completion(reply if isinstance(reply, str) else json.dumps(reply))
