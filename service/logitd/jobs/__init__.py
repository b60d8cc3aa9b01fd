"""Heavy work in processes of its own: the training queue, its progress, and cancelling."""
