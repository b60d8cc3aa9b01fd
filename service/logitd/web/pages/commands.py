"""The curl commands that pages offer, safe to paste into a shell."""

import json
import shlex

from flask import request

from logitd.web.pages.rendering import is_https
from logitd.web.service import service


def curl(path: str, option: str, body: str) -> str:
    url = f"{'https' if is_https() else 'http'}://{request.host}{request.script_root}{path}"
    token = (
        ['-H "Authorization: Bearer $LOGITD_TOKEN"'] if service().access_control.needs_token else []
    )
    return " \\\n  ".join([shlex.join(["curl", url]), *token, shlex.join([option, body])])


def printable_json(document: object) -> str:
    """With escapes for the characters that a terminal would act on or hide."""
    text = json.dumps(document, ensure_ascii=False)
    return text if text.isprintable() else json.dumps(document)
