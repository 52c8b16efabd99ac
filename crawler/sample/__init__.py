"""A loopback site in Meituan's protocol, with synthetic reviews and photos."""
