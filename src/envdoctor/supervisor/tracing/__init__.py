"""Watch the processes of a step, and read their stacks when they crash or hang."""
