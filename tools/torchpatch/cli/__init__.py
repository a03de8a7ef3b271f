"""The command line: the only code that prints or exits.

Each command is a module with `run(arguments, settings) -> int` and, if it has options of
its own, `add_arguments(parser)`. A module is imported only when its command runs.
"""
