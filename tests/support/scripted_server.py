"""A loopback server that answers any request from a script, and remembers what it was sent."""

import inspect
import json
from collections import deque
from dataclasses import dataclass

from aiohttp import web
from aiohttp.test_utils import TestServer


@dataclass
class Received:
    method: str
    path: str
    query: dict
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


def events(*lines):
    """A server-sent event stream. A dict is one event's JSON data; text is sent as it is."""
    text = "".join(line if isinstance(line, str) else f"data: {json.dumps(line)}\n\n" for line in lines)
    return web.Response(text=text, content_type="text/event-stream")


def status(code, text="", **headers):
    return web.Response(status=code, text=text, headers={name.replace("_", "-"): v for name, v in headers.items()})


class ScriptedServer:
    """Gives its answers in order, and the last one again from then on.

    An answer is a response (good for one use), bytes, a JSON value, or a function from the request to one of these.
    """

    def __init__(self, *answers):
        self.answers = deque(answers)
        self.received = []
        application = web.Application()
        application.router.add_route("*", "/{path:.*}", self._answer)
        self._server = TestServer(application, host="127.0.0.1")

    async def __aenter__(self):
        await self._server.start_server()
        self.port = self._server.port
        self.url = f"http://127.0.0.1:{self.port}"
        return self

    async def __aexit__(self, *_):
        await self._server.close()

    async def _answer(self, request):
        body = await request.read()
        self.received.append(
            Received(request.method, request.rel_url.raw_path, dict(request.query), request.headers, body)
        )
        answer = self.answers.popleft() if len(self.answers) > 1 else self.answers[0]
        if callable(answer):
            answer = answer(request)
        if inspect.isawaitable(answer):
            answer = await answer
        if isinstance(answer, web.StreamResponse):
            return answer
        return web.Response(body=answer) if isinstance(answer, bytes) else web.json_response(answer)
