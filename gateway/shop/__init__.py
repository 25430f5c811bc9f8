"""What a shop needs from outside the store: Stripe, and a logo."""
