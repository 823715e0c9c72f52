"""Outcome and faithfulness, decided by whether one text entails another."""

import math
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from app.judges.base import MAX_SCORE, PASS_SCORE, CannotGrade, Question
from app.judges.english import sentences, statements
from app.judges.evidence import agent_text, expected_of, sources_of
from app.judges.expectations import Part, parts_of
from app.kit.text import shorten

# A text and a claim about it.
Pair = tuple[str, str]
# The log-odds that each text entails its claim.
Entail = Callable[[Sequence[Pair]], Awaitable[list[float]]]

# The log-odds at which a claim counts as shown. The model is sparing with entailment, most of all for a bare answer.
_ANSWER_BAR = -3.0
_BEHAVIOUR_BAR = -1.0
_FORBIDDEN_BAR = -2.0
_SUPPORT_BAR = -1.0

_PASSAGE_CHARACTERS = 1300
_CONTEXT_CHARACTERS = 300
_PASSAGES_FOR_A_CLAIM = 3
_MOST_PAIRS = 300
_LOOKS_BACK = re.compile(r"\b(?:earlier|previous(?:ly)?|prior|already|history|follow-up|context)\b")


@dataclass(frozen=True)
class Rating:
    score: float
    explanation: str


async def rate_outcome(question: Question, entail: Entail) -> Rating:
    """The score is that of the part which is least well met."""
    parts = parts_of(expected_of(question))
    if not parts:
        raise CannotGrade("The expected outcome asks for nothing that the local judge can check.")
    passages = _passages(agent_text(question))
    odds = await _best_of_each([list(_pairs_for(part, passages, question)) for part in parts], entail)
    scores = [_score(_lead(part, value)) for part, value in zip(parts, odds, strict=True)]
    faults = [_fault(part) for part, score in zip(parts, scores, strict=True) if score < PASS_SCORE]
    return Rating(min(scores), " ".join(faults or map(_success, parts)))


async def rate_faithfulness(question: Question, entail: Entail) -> Rating:
    """The score is that of the statement which is least well supported."""
    passages = _passages("\n".join(line for source in sources_of(question) for line in _lines(source)))
    claims = list(dict.fromkeys(statements(agent_text(question))))
    if not claims:
        return Rating(MAX_SCORE, "The response makes no statement that needs support.")
    _require_within_limit(len(claims))
    asked = f"The user asked: {shorten(question.utterance, _CONTEXT_CHARACTERS)}\nWhat is known: "
    worded = {passage: _words(passage) for passage in passages}
    groups = [[(asked + passage, claim) for passage in _likeliest(worded, claim)] for claim in claims]
    scores = [_score(value - _SUPPORT_BAR) for value in await _best_of_each(groups, entail)]
    faults = [
        f"Not supported by the sources: {_quoted(claim)}"
        for claim, score in zip(claims, scores, strict=True)
        if score < PASS_SCORE
    ]
    return Rating(min(scores), " ".join(faults[:5]) or "The sources support every statement of the response.")


def _pairs_for(part: Part, passages: list[str], question: Question) -> Iterator[Pair]:
    asked = shorten(question.utterance.strip(), _CONTEXT_CHARACTERS)
    for claim in part.claims:
        if part.kind == "answer":
            # With the question on both sides, "1988" and a paragraph can be compared as answers to it.
            lead = f"Question: {asked.rstrip('?')}? Answer: "
            yield from ((lead + passage, lead + claim) for passage in passages)
            continue
        before = _earlier(question) if _LOOKS_BACK.search(claim) else ""
        yield from ((f'{before}The agent says: "{passage}"', claim) for passage in passages)
        if part.kind == "deed" and question.actions:
            yield from ((passage, claim) for passage in _passages("\n".join(map(_deed, question.actions))))


def _earlier(question: Question) -> str:
    turns = [*((turn.role, turn.message) for turn in question.history[-4:]), ("user", question.utterance)]
    return "".join(f'The {role} said: "{shorten(text, _CONTEXT_CHARACTERS)}" ' for role, text in turns)


def _deed(action: dict[str, Any]) -> str:
    told = f"The agent calls the action {action.get('name')}"
    for lead, value in ((" with ", action.get("input")), (", and the result is ", action.get("output"))):
        if details := " ".join(_lines(value)).rstrip("."):
            told += lead + shorten(details, _CONTEXT_CHARACTERS)
    return f"{told}."


def _lines(value: Any, name: str = "") -> Iterator[str]:
    """JSON as short lines of text, which the model reads far better. A record stays on one line."""
    if isinstance(value, list):
        for item in value:
            yield from _lines(item, name)
    elif isinstance(value, dict):
        fields = [line.rstrip(".") for key, item in value.items() for line in _lines(item, _spaced(key))]
        if fields:
            yield f"{name}{': ' if name else ''}{', '.join(fields)}."
    elif value not in (None, ""):
        text = {True: "yes", False: "no"}[value] if isinstance(value, bool) else value
        yield f"{name}: {text}." if name else str(text)


def _spaced(key: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|_+", " ", key.removesuffix("__c")).lower()


def _passages(text: str) -> list[str]:
    """A long text as pieces that the model can take in, each starting with the last sentence of the one before."""
    if len(text) <= _PASSAGE_CHARACTERS:
        return [text]
    passages: list[list[str]] = [[]]
    for sentence in sentences(text):
        if sum(map(len, passages[-1])) + len(sentence) > _PASSAGE_CHARACTERS:
            passages.append(passages[-1][-1:])
        passages[-1].append(sentence)
    return [" ".join(passage) for passage in passages]


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def _likeliest(passages: dict[str, set[str]], claim: str) -> list[str]:
    """Shared words only choose where in a long source to look."""
    words = _words(claim)
    return sorted(passages, key=lambda passage: -len(words & passages[passage]))[:_PASSAGES_FOR_A_CLAIM]


async def _best_of_each(groups: list[list[Pair]], entail: Entail) -> list[float]:
    pairs = list(dict.fromkeys(pair for group in groups for pair in group))
    _require_within_limit(len(pairs))
    odds = dict(zip(pairs, await entail(pairs), strict=True))
    return [max(odds[pair] for pair in group) for group in groups]


def _require_within_limit(pairs: int) -> None:
    if pairs > _MOST_PAIRS:
        raise CannotGrade(
            f"This check needs more than the local judge's limit of {_MOST_PAIRS} comparisons; an LLM judge is needed."
        )


def _lead(part: Part, odds: float) -> float:
    """How far the part is past its bar."""
    if part.forbidden:
        return _FORBIDDEN_BAR - odds
    return odds - (_ANSWER_BAR if part.kind == "answer" else _BEHAVIOUR_BAR)


def _score(lead: float) -> float:
    """A logistic curve that crosses the pass mark at the bar. Rounded down, so that rounding passes nothing."""
    score = MAX_SCORE / (1 + (MAX_SCORE / PASS_SCORE - 1) * math.exp(-lead))
    return math.floor(score * 100) / 100 if score < PASS_SCORE else round(score, 2)


def _quoted(*claims: str) -> str:
    return " or ".join(f'"{shorten(claim)}"' for claim in claims) + ("" if claims[-1][-1] in ".?!" else ".")


def _fault(part: Part) -> str:
    if part.forbidden:
        return f"Forbidden, yet the response shows it: {_quoted(*part.claims)}"
    return f"{'The response does not say' if part.kind == 'answer' else 'Not met'}: {_quoted(*part.claims)}"


def _success(part: Part) -> str:
    lead = "Avoided" if part.forbidden else "The response gives the gist of" if part.kind == "answer" else "Met"
    return f"{lead}: {_quoted(*part.claims)}"
