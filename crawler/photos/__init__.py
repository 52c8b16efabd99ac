"""Download the photos that the store's reviews reference."""
