"""The `mtcom` command: each module parses options, calls one function and prints."""
