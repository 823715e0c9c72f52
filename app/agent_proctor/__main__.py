"""The entry point of the `proctor` command."""

import gc


def main() -> None:
    # Imports make many objects and little garbage. Collecting less often, and not at exit, takes about a fifth off the
    # time of a short run.
    gc.set_threshold(100_000)
    from agent_proctor.cli.main import main as run_command

    try:
        run_command()
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
