"""HTTP: the Flask app, and the fast lane in front of it."""
