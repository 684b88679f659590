"""Write the one line that fixes the bad side, and run it before it is printed."""
