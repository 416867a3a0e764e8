"""A trained model as a folder: saving it, finding it by its name, and loading its network."""
