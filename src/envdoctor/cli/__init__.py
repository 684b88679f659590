"""The command line. `commands` has the arguments, and names the module that handles each command."""
