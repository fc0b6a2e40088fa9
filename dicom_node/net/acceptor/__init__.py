"""What the listener adds to pynetdicom's acceptor.

pynetdicom runs the upper layer's state machine, negotiates, and decodes and encodes the messages. We add:

- server: a thread for each connection, with the check of the address and the TLS handshake.
- pdus: reading in bounded memory, and cleaning the association request.
- negotiation: the classes and transfer syntaxes that we accept.
- association: pynetdicom's association, made to stream objects to disk and to wait without polling.
- uploads: the file of an object that is arriving.

Every addition belongs to one association. None of pynetdicom's process-wide switches is set.
"""
