"""Seeded generators of inputs."""
