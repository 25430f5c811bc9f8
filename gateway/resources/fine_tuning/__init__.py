"""Fine-tuning jobs, their two back ends, and the models that they make."""
