"""The bodies of each protocol, read and answered. They know no web framework, so a runner can."""
