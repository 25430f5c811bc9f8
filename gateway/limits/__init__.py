"""What one request may hold, and how a worker is shared between teams."""
