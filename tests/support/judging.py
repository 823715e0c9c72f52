"""A scripted judge, for tests of what is done with its verdicts."""

import json

from tests.support.model_server import failure
from tests.support.scripted_agent import suite


class Marker:
    """A ModelServer's `default`. It gives 2 to a reply that has the word `poor` in it, and 4 to any other."""

    def __init__(self):
        # It refuses any request that holds one of these.
        self.refuses = set()

    def __call__(self, body):
        asked = json.dumps(body["messages"][-1])
        if any(text in asked for text in self.refuses):
            return failure(400)
        return {"explanation": "As scripted", "score": 2 if "said: poor" in asked else 4}


def judged_suite(utterances, **more):
    return suite(utterances, **{"expectedTopic": "Echo", "expectedOutcome": "It repeats the words", **more})


def judge_settings(server):
    return {"judge": "llm", "judge_url": server.url, "judge_model": "scripted"}
