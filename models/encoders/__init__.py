"""Tokenizers, word vectors, and pretrained text and photo encoders."""
