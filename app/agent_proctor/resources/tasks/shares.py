"""Dividing a pool's slots among workers."""

from collections.abc import Mapping
from dataclasses import dataclass

from sqlalchemy import bindparam, delete, select

from agent_proctor.kit.database import Transaction
from agent_proctor.kit.sql import Clock
from agent_proctor.tables.tasks import shares

_OF_OTHERS = select(shares, Clock().label("now")).where(
    shares.c.pool == bindparam("pool"), shares.c.worker != bindparam("worker"), shares.c.expires_at > Clock()
)


@dataclass(frozen=True)
class Offer:
    fair: int
    # The fair share, less what other workers have yet to give up.
    available: int
    contended: bool


def divide(size: int, wanted: Mapping[str, int], turn: int) -> dict[str, int]:
    """Every worker gets one slot, in turns if there are too few. The rest are divided in proportion to demand."""
    if sum(wanted.values()) <= size:
        return dict(wanted)
    workers = sorted(worker for worker, count in wanted.items() if count)
    first = turn % len(workers)
    seated = (workers[first:] + workers[:first])[:size]
    division = dict.fromkeys(wanted, 0)
    spare, unmet = size - len(seated), sum(wanted[worker] - 1 for worker in seated)
    for worker in seated:
        extra = spare * (wanted[worker] - 1) // unmet if unmet else 0
        division[worker] = 1 + extra
        spare, unmet = spare - extra, unmet - (wanted[worker] - 1)
    return division


async def ask(transaction: Transaction, pool: str, worker: str, size: int, wanted: int) -> Offer:
    """Locks the pool; `save_share` must follow in the same transaction."""
    await transaction.lock(pool)
    others = await transaction.all(_OF_OTHERS, pool=pool, worker=worker)
    # Runs that began before and after an agent was edited may disagree; the stricter wins.
    size = min([size, *(row.size for row in others)])
    demand = {worker: wanted, **{row.worker: row.wanted for row in others}}
    fair = divide(size, demand, turn=int(others[0].now) if others else 0)[worker]
    return Offer(fair, max(0, min(fair, size - sum(row.held for row in others))), contended=bool(others))


async def save_share(
    transaction: Transaction, pool: str, worker: str, *, size: int, held: int, wanted: int, seconds: float
) -> None:
    if not held and not wanted:
        ended = (shares.c.worker == worker) | (shares.c.expires_at < Clock())
        await transaction.execute(delete(shares).where(shares.c.pool == pool, ended))
        return
    share = {"size": size, "held": held, "wanted": wanted, "expires_at": Clock() + seconds}
    insert = transaction.upsert(shares).values(pool=pool, worker=worker, **share)
    await transaction.execute(insert.on_conflict_do_update(index_elements=["pool", "worker"], set_=share))
