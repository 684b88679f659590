"""What a run stores beside its measurements, and what it does with results that are stored already."""
