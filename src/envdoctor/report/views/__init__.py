"""Results arranged for display, shared by the site and the other formats."""
