"""The one path of a prediction, and each protocol's bodies on it.

They know no web framework, so a serving worker and a runner both use them.
"""
