import sys

from SlicerPrepAblation.cli.main import main

sys.exit(main())
