import sys

from recaffe.cli.main import main

sys.exit(main())
