"""What results mean: findings, fixes, bisection and changes between runs."""
