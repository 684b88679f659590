"""`envdoctor diagnose`: find and prove what makes a command fail on one side and pass on another."""
