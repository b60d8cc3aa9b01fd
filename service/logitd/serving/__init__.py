"""The one path of a prediction, in a serving worker or in a runner, and the protocols on it."""
