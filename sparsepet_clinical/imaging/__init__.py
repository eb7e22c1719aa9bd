"""Images in patient space."""
