"""The part of a matrix's results that `check` needs, in the command and on the page."""
