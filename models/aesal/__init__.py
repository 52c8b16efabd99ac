"""AESAL: term extraction, term classification and aspect classification in one forward pass."""
