"""`python -m benchmarks [NAME...]` prints the table, and exits 1 if a target is missed."""

import asyncio
import compileall
import sys

from benchmarks.rig import open_rig
from benchmarks.rows import ROWS


async def main(names):
    compileall.compile_dir("app", quiet=1)
    missed = False
    print("| Work | Proctor | Baseline | Ratio | At most |\n|---|---|---|---|---|", flush=True)
    with open_rig() as rig:
        for name in names:
            async for row in ROWS[name](rig):
                print(row, flush=True)
                missed |= not row.met
    return missed


if unknown := set(sys.argv[1:]) - set(ROWS):
    sys.exit(f"Unknown: {', '.join(unknown)}. Choose from {', '.join(ROWS)}")
sys.exit(asyncio.run(main(sys.argv[1:] or ROWS)))
