"""What stands between a request and its handler: the edge, the gate, the login page and the check of forms."""
