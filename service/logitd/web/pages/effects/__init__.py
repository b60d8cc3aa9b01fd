"""A version's effects as sentences, drawings and tables.

Nothing here knows the kinds of effect. What is shown follows from the shape of an effect's points:
along one number, at labels, or over two inputs.
"""
