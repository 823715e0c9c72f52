"""The same spec on pydantic-evals, with the same HTTP client, printing its report: `peer.py SPEC URL CONCURRENCY`."""

import asyncio
import sys
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import yaml
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Evaluator


@dataclass
class Topic(Evaluator):
    def evaluate(self, ctx):
        return ctx.output["topic"] == ctx.metadata["expectedTopic"]


@dataclass
class Actions(Evaluator):
    def evaluate(self, ctx):
        return set(ctx.metadata["expectedActions"]) <= set(ctx.output["actions"])


@dataclass
class Mentions(Evaluator):
    def evaluate(self, ctx):
        return ctx.metadata["customEvaluations"][0]["parameters"][2]["value"] in ctx.output["response"]


async def main(path, url, concurrency):
    listed = yaml.load(path.read_text(), yaml.CSafeLoader)["testCases"]
    cases = [Case(inputs=case["utterance"], metadata=case) for case in listed]
    async with aiohttp.ClientSession() as http:

        async def ask(utterance):
            body = {"sessionId": "peer", "utterance": utterance, "history": [], "contextVariables": {}}
            async with http.post(url, json=body) as response:
                return await response.json()

        dataset = Dataset(name="Benchmark", cases=cases, evaluators=[Topic(), Actions(), Mentions()])
        report = await dataset.evaluate(ask, max_concurrency=concurrency, progress=False)
    report.print()
    assert report.averages().assertions == 1


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])))
