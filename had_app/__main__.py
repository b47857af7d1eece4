import sys

from had_app.cli.main import main

sys.exit(main())
