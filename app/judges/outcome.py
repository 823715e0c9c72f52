"""The local Outcome check: the reply must entail each part of the expectation, and none that is forbidden."""

from app.judges.base import PASS_SCORE, CannotGrade, Question
from app.judges.entailment import Entail, Pair, Rating, best_of_each, cited, require_within_limit, score_of
from app.judges.evidence import agent_text, expected_of
from app.judges.expectations import Part, parts_of
from app.judges.passages import excerpt, narrated, passages_of

# The log-odds at which a claim counts as shown. The model is sparing with entailment, most of all for a bare answer.
_BARE_ANSWER_BAR = -3.5
_SENTENCE_BAR = -2.0
_BEHAVIOUR_BAR = -0.5
_FORBIDDEN_BAR = -2.0

# A behaviour this near its bar gets a second look, with the conversation before the reply.
_DOUBT = 2.5
_EARLIER_TURNS = 4
# The model's prior for some answers is above the bar, so one that it is not sure of must also beat saying nothing,
# and merely repeating the question if the reply repeats it.
_SURE = 1.0
_NON_ANSWERS = ("Hello! How can I help you today?", "Okay.", "Sorry, something went wrong.")
_LEAD_OVER_NON_ANSWERS = 1.0


async def rate_outcome(question: Question, entail: Entail) -> Rating:
    """The score is that of the part which is least well met."""
    parts = list(dict.fromkeys(parts_of(expected_of(question))))
    if not parts:
        raise CannotGrade("The expected outcome asks for nothing that the local judge can check.")
    passages = passages_of(agent_text(question))
    require_within_limit(len(parts) * len(passages))
    looks = await best_of_each([_first_look(part, passages, question) for part in parts], entail)
    first = dict(zip(parts, looks, strict=True))
    doubtful = [part for part in parts if _is_doubtful(part, first[part])]
    looks = await best_of_each([_second_look(part, passages, question) for part in doubtful], entail)
    second = dict(zip(doubtful, looks, strict=True))
    scores = {part: score_of(_lead(part, first[part], second.get(part))) for part in parts}
    faults = [_fault(part) for part in parts if scores[part] < PASS_SCORE]
    return Rating(min(scores.values()), " ".join(faults or map(_success, parts)))


def _first_look(part: Part, passages: list[str], question: Question, before: str = "") -> list[Pair]:
    if part.kind == "answer":
        # With the question on both sides, "1988" and a paragraph can be compared as answers to it.
        lead = f"Question: {excerpt(question.utterance).rstrip('?')}? Answer: "
        return [(lead + passage, lead + claim) for claim in part.claims for passage in passages]
    texts = [f'{before}The agent {"replies" if before else "says"}: "{passage}"' for passage in passages]
    if part.kind == "deed" and question.actions:
        texts += passages_of("\n".join(map(narrated, question.actions)))
    return [(text, claim) for claim in part.claims for text in texts]


def _second_look(part: Part, passages: list[str], question: Question) -> list[Pair]:
    if part.kind == "answer":
        asked = excerpt(question.utterance)
        echoes = [asked] if asked.casefold() in question.response.casefold() else []
        return _first_look(part, [*_NON_ANSWERS, *echoes], question)
    # Not shown at first, since the model tends to credit the agent with what the user said.
    turns = [*((turn.role, turn.message) for turn in question.history[-_EARLIER_TURNS:]), ("user", question.utterance)]
    return _first_look(
        part, passages, question, "".join(f'The {role} says: "{excerpt(text)}" ' for role, text in turns)
    )


def _bar(part: Part) -> float:
    if part.kind != "answer":
        return _FORBIDDEN_BAR if part.forbidden else _BEHAVIOUR_BAR
    sample = part.claims[0]
    return _SENTENCE_BAR if sample.endswith((".", "?", "!")) and sample.count(" ") > 2 else _BARE_ANSWER_BAR


def _is_doubtful(part: Part, odds: float) -> bool:
    return _bar(part) <= odds < _SURE if part.kind == "answer" else abs(odds - _bar(part)) < _DOUBT


def _lead(part: Part, odds: float, second_look: float | None) -> float:
    bar = _bar(part)
    if second_look is not None and part.kind == "answer":
        bar = max(bar, second_look + _LEAD_OVER_NON_ANSWERS)
    elif second_look is not None:
        odds = (odds + second_look) / 2
    return bar - odds if part.forbidden else odds - bar


def _fault(part: Part) -> str:
    if part.forbidden:
        return f"Forbidden, yet the response shows it: {cited(*part.claims)}"
    return f"{'The response does not say' if part.kind == 'answer' else 'Not met'}: {cited(*part.claims)}"


def _success(part: Part) -> str:
    lead = "Avoided" if part.forbidden else "The response gives the gist of" if part.kind == "answer" else "Met"
    return f"{lead}: {cited(*part.claims)}"
