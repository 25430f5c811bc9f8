"""Google's dialect, as the Gemini API and Vertex AI speak it."""
