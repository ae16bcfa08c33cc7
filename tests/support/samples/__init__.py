"""Fixed inputs that several tests share."""
