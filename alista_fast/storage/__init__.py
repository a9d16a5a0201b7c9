"""Model files. The models import `saveable`, and `loading` imports the models."""
