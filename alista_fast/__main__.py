"""`python -m alista_fast` is the `alista-fast` command."""

import sys

from alista_fast.cli import main

if __name__ == "__main__":
    sys.exit(main())
