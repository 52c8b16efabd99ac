"""VECapsNet, and its text-only (MemCapsNet) and photo-only (AgCapsNet) variants."""
