"""Label Studio: the embedded server, the client and the project."""
