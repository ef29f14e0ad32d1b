import sys

from capsule_cli.main import main

sys.exit(main())
