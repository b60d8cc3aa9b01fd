"""What the errors of both protocols have in common."""

from logitd.web.calls import Reply, json_reply, problem_headers


def error_reply(document: object, status: int) -> Reply:
    """Both protocols answer invalid content with 400, where our own routes give 422."""
    return json_reply(document, 400 if status == 422 else status, problem_headers(status))
