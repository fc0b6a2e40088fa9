"""Network layers that several tasks use."""
