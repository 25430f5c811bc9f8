"""The console: what its pages show, and how they are drawn."""
