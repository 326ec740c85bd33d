"""`python -m graphscope` is the `graphscope` command."""

import sys

from graphscope.cli import main

if __name__ == "__main__":
    sys.exit(main())
