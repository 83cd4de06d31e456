"""The Gradio page. It posts each dropped file to our own API, so it has the API's limits and stores nothing."""

import html
import re
from importlib.resources import files

import gradio
from fastapi import FastAPI
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from ...models.handler import MAX_BEAMS

# Gradio's other routes store uploads, serve files and fetch any URL that an input names.
_PAGE_PATHS = re.compile(r"/(|config|theme\.css|manifest\.json|favicon\.ico|gradio_api/info|(assets|static|svelte)/.+)")


def add_page(app: FastAPI, model_name: str) -> None:
    template, style, script = (
        files(__package__).joinpath(f"page.{kind}").read_text(encoding="utf-8") for kind in ("html", "css", "js")
    )
    with gradio.Blocks(title="rscap", analytics_enabled=False) as page:
        gradio.HTML(f"<h1>rscap</h1><p>Captions of overhead images, by {html.escape(model_name)}.</p>", js_on_load=None)
        gradio.Slider(
            0, MAX_BEAMS - 1, 3, step=1, label="Alternatives to show", elem_id="alternatives", interactive=True
        )
        gradio.HTML(html_template=template, css_template=style, js_on_load=script)
    gradio.mount_gradio_app(
        app,
        page,
        "/",
        app_kwargs={"openapi_url": None},
        # The default theme's fonts come from Google.
        theme=gradio.themes.Base(font=["system-ui", "sans-serif"], font_mono=["monospace"]),
        footer_links=[],
        run_history=False,
        ssr_mode=False,
        mcp_server=False,
        enable_monitoring=False,
    )
    mount = app.routes[-1]
    mount.app = _page_only(mount.app)  # type: ignore[attr-defined]


def _page_only(gradio_app: ASGIApp) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") in ("GET", "HEAD") and _PAGE_PATHS.fullmatch(scope["path"]):
            await gradio_app(scope, receive, send)
        else:
            await JSONResponse({"error": "There is no such route. POST an image to /."}, 404)(scope, receive, send)

    return guarded
