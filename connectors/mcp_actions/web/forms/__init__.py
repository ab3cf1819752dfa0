"""Forms: from what a browser posts to what an operation takes, and back."""
