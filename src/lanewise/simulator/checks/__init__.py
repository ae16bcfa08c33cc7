"""What a run is checked for."""
