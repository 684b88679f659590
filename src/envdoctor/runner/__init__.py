"""Run the cells of a matrix and store the results. Start reading at run.py."""
