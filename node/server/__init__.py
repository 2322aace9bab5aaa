"""HTTP: the socket, the TCP listeners, request bodies and followers."""
