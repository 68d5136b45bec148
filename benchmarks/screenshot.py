"""The README's screenshot: the page of a running gateway, with scikit-image's sample photos.

gatecap serve &
python benchmarks/screenshot.py
"""

import shutil
from pathlib import Path
from typing import Annotated

import skimage.data
import typer
from playwright.sync_api import expect, sync_playwright

SAMPLES: tuple[str, ...] = (
    "astronaut.png",
    "chelsea.png",
    "coffee.png",
    "motorcycle_left.png",
    "rocket.jpg",
)
# With one that is no everyday photo.
SAMPLES += ("ihc.png",)
_TIMEOUT_MS = 300_000
_WIDTH = 1080


def main(
    url: str = "http://127.0.0.1:8080/",
    output: Path = Path(__file__).parents[1] / "docs/images/page.png",
    point_at: Annotated[str, typer.Option(help="The word whose box is shown.")] = "motorcycle",
) -> None:
    folder = Path(skimage.data.__path__[0])
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": _WIDTH, "height": 600}, device_scale_factor=1.25)
        page.set_default_timeout(_TIMEOUT_MS)
        page.goto(url)
        page.set_input_files("#files", [folder / name for name in SAMPLES])
        done = f"{len(SAMPLES)} of {len(SAMPLES)} captioned"
        expect(page.locator("#progress")).to_have_text(done, timeout=_TIMEOUT_MS)
        page.get_by_label("Grid").check()
        page.add_style_tag(content=".card { content-visibility: visible }")  # for its true height
        page.set_viewport_size(
            {"width": _WIDTH, "height": page.evaluate("document.body.scrollHeight")}
        )
        page.wait_for_function("() => [...document.images].every(image => image.complete)")
        boxed = page.locator(".caption [data-box]")
        if (chosen := boxed.filter(has_text=point_at)).count():
            chosen.first.hover()
        page.screenshot(path=output)
        doubtful = page.locator(".caption .doubtful").all_text_contents()
    print(f"Wrote {output}. Marked as doubtful: {', '.join(doubtful) or 'no word'}.")


if __name__ == "__main__":
    typer.run(main)
