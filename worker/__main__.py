"""`python -m worker` is the `wetread` command. The supervisor starts its workers in this way."""

from worker.cli import main

if __name__ == "__main__":
    main()
