"""What a run is checked for. Each module here but the catalogue is one check, and `support` is what they share."""
