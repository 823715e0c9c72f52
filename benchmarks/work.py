"""The cases that every client runs, and the bare loop that sets the floor."""

import asyncio
import math
import random
import time

import aiohttp

CONCURRENCY = 50
MEAN_DELAY = 0.2


def fixed(count, delay=MEAN_DELAY):
    return [f"Where is order {number}? {delay}" for number in range(count)]


def log_normal(count, sigma=1):
    chance, mu = random.Random(1), math.log(MEAN_DELAY) - sigma**2 / 2
    return [f"Where is order {number}? {chance.lognormvariate(mu, sigma):.4f}" for number in range(count)]


def spec(utterances):
    """Three checks a case: the topic, the action, and a word in the reply."""
    parameters = [
        {"name": "operator", "value": "contains"},
        {"name": "actual", "value": "$.generatedData.outcome", "isReference": True},
        {"name": "expected", "value": "shipped"},
    ]
    checks = {
        "expectedTopic": "Orders",
        "expectedActions": ["Find_Order"],
        "customEvaluations": [{"name": "string_comparison", "parameters": parameters}],
    }
    cases = [{"utterance": utterance, **checks} for utterance in utterances]
    return {"name": "Benchmark", "subjectType": "AGENT", "subjectName": "Stub", "testCases": cases}


async def bare_loop(url, utterances):
    """Seconds to post every utterance and read its reply, checking and storing nothing."""
    remaining = iter(utterances)
    async with aiohttp.ClientSession() as http:

        async def keep_posting():
            for utterance in remaining:
                body = {"sessionId": "bare", "utterance": utterance, "history": [], "contextVariables": {}}
                async with http.post(url, json=body) as response:
                    await response.json()

        started = time.perf_counter()
        await asyncio.gather(*(keep_posting() for _ in range(CONCURRENCY)))
        return time.perf_counter() - started
