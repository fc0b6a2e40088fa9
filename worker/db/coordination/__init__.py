"""How the threads and processes of one site take turns at the database, and wake each other."""
