"""Turn a figure into `data:` URLs, so that an HTML file can hold it."""

import base64
import io
import threading
from pathlib import Path
from typing import NamedTuple

import PIL  # noqa: F401 - pypdfium2 imports it late, and a missing extra must show at once.
import pypdfium2

from capsule_plugins.kit.formatting import counted
from capsule_plugins.research.plan.artifacts import IMAGE_TYPES, artifact_fault

_LARGEST_FILE = 20 * 2**20
_PDF_PAGES, _PDF_PIXELS = 10, 1600
_PDFIUM = threading.Lock()  # PDFium is not thread-safe.


class Embedded(NamedTuple):
    """A figure as one image, or as one for each page of a PDF."""

    urls: list[str]
    note: str = ""
    """What is not shown, if anything."""


def embed(path: Path) -> Embedded:
    """Encode an image or a PDF. An SVG becomes an image too, as which it can run no script and load nothing."""
    suffix = path.suffix.lower()
    if suffix not in (*IMAGE_TYPES, ".pdf"):
        return Embedded([], "not shown: it is no image or PDF")
    if fault := artifact_fault(path):
        return Embedded([], f"not shown: it {fault}")
    if path.stat().st_size > _LARGEST_FILE:
        return Embedded([], f"not shown: it is over {_LARGEST_FILE // 2**20} MiB")
    if suffix != ".pdf":
        return Embedded([data_url(IMAGE_TYPES[suffix], path.read_bytes())])
    try:
        with _PDFIUM, pypdfium2.PdfDocument(path.read_bytes()) as document:
            pages = len(document)
            urls = [_draw(document[number]) for number in range(min(pages, _PDF_PAGES))]
    except pypdfium2.PdfiumError:
        return Embedded([], "not shown: the PDF is damaged or has a password")
    return Embedded(urls, f"the first {_PDF_PAGES} of {counted(pages, 'page')}" if pages > _PDF_PAGES else "")


def _draw(page: pypdfium2.PdfPage) -> str:
    png = io.BytesIO()
    page.render(scale=_PDF_PIXELS / max(page.get_size())).to_pil().save(png, "PNG")
    return data_url("image/png", png.getvalue())


def data_url(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"
