import sys

from envdoctor.cli.main import main

sys.exit(main())
