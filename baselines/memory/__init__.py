"""`app-memory`: a world model that is made of an app's own transitions."""
