"""Read the two sides of a diagnosis: environments, listings, snapshots, images and dates."""
