"""Reading annotations, their consensus and their agreement."""
