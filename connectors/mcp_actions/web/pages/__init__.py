"""The dashboard's pages. A change is a POST that ends in a redirect, so reloading repeats none."""

from fastapi import APIRouter, Depends

from mcp_actions.web.access import require_admin
from mcp_actions.web.pages import (
    activity,
    catalog,
    doctor,
    entrance,
    inbox,
    policies,
    secrets,
    server_forms,
    servers,
    sign_in,
    tokens,
)


def router() -> APIRouter:
    pages = APIRouter()
    pages.include_router(entrance.router)
    pages.include_router(sign_in.returning)
    for module in (
        *(servers, server_forms, sign_in, catalog, inbox),
        *(activity, policies, secrets, tokens, doctor),
    ):
        pages.include_router(module.router, dependencies=[Depends(require_admin)])
    return pages
