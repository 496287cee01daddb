"""Back ends that speak HTTP, and the embedded model."""
