"""`python -m mcext`."""

import sys

from mcext.cli import main

if __name__ == "__main__":
    sys.exit(main())
