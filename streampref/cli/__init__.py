"""The commands: parse the arguments, call down, print."""
