import sys

from mcp_actions.cli import main

sys.exit(main())
