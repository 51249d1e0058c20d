"""`python -m streampref`."""

from streampref.cli.main import main

main(prog_name="streampref")
