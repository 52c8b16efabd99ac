"""Example caching, batching and prefetching for dataset splits."""
