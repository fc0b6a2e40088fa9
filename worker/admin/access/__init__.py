"""Who may use the console and the API: users, tokens, their roles and their logins."""
