"""What the HTTP and MLLP listeners share: opening a port, TLS, and the limits on connections."""
