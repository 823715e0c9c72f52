"""An agent that waits as long as the utterance's last word says, so that every client meets the same delays."""

import asyncio
import sys

import uvloop
from aiohttp import web


async def chat(request):
    utterance = (await request.json())["utterance"]
    if delay := float(utterance.rpartition(" ")[2]):
        await asyncio.sleep(delay)
    return web.json_response({"response": "Your order has shipped.", "topic": "Orders", "actions": ["Find_Order"]})


if __name__ == "__main__":
    app = web.Application()
    app.router.add_post("/chat", chat)
    port = int(sys.argv[1])
    web.run_app(
        app, host="127.0.0.1", port=port, backlog=1024, access_log=None, print=None, loop=uvloop.new_event_loop()
    )
