"""Keeping the record of a model call, however it ends."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from app.kit.calls import ModelCall, Purpose
from app.kit.models import now
from app.kit.text import storable_json


@contextmanager
def recorded(calls: list[ModelCall], purpose: Purpose, model: str, request: Any) -> Iterator[ModelCall]:
    call = ModelCall(purpose=purpose, model=model, request=storable_json(request), start_time=now(), end_time=now())
    calls.append(call)
    try:
        yield call
    except Exception as error:
        call.error, call.reply = str(error), getattr(error, "raw_reply", None)
        raise
    finally:
        call.end_time = now()
