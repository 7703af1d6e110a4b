"""`python -m lightsearch`, as torchrun starts it."""

from lightsearch.cli import main

raise SystemExit(main())
