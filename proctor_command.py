"""Starts the `proctor` command with Proctor's own `app`, though the user's project may have a package of that name."""

import sys
from pathlib import Path


def main() -> None:
    sys.path.insert(0, str(Path(__file__).parent))
    try:
        from app.cli import main as command
    finally:
        del sys.path[0]
    command.main()


if __name__ == "__main__":
    main()
