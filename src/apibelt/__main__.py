"""`python -m apibelt`."""

from apibelt.cli import main

main()
