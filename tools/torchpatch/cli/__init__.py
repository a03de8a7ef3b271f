"""The command line: the only code that prints or exits.

Each command is a module that `main.COMMANDS` names. Its docstring is its summary, `OPTIONS` lists
what it takes beside the common options, and `run(request)` returns its exit status. A module is
imported only when its command runs.
"""
