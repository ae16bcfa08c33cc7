"""PyTorch as it behaves with an AMD GPU, on the host's memory."""
