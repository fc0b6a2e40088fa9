"""Report text: its tokens, what it says about findings, and what a draft may say."""
