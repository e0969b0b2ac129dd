import sys

from foreknow.cli import main

sys.exit(main())
