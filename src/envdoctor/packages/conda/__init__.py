"""conda-forge packages, installed with py-rattler."""
