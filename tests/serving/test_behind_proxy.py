"""Two gateways behind nginx, with the configuration that docs/serving.md gives."""

import re
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
from playwright.sync_api import expect

from gatecap_client import Client
from gatecap_serving.addresses import free_port
from support.gateway import Traffic, assert_same, needs, photo, running_gateway, wait_until

GUIDE = Path(__file__).parents[2] / "docs" / "serving.md"
PHOTOS = [photo(seed) for seed in range(7)]


@contextmanager
def nginx(folder, first, second, path="/"):
    program, http, grpc = needs("nginx"), f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
    addresses = {
        "gateway-a:8080": first.http.removeprefix("http://"),
        "gateway-b:8080": second.http.removeprefix("http://"),
        "gateway-a:50051": first.grpc,
        "gateway-b:50051": second.grpc,
        "location / {\n        proxy_pass": f"location {path} {{ proxy_pass",
        "listen 8080": f"listen {http}",
        "listen 50051": f"listen {grpc}",
    }
    site = re.search(r"```nginx\n(.*?)```", GUIDE.read_text(), re.DOTALL)[1]
    for documented, actual in addresses.items():
        assert documented in site
        site = site.replace(documented, actual)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    scratch = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        "daemon off; master_process off; pid pid; events {}"
        f"http {{ access_log off; {scratch} {site} }}"
    )
    process = subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"])

    def answering():
        assert process.poll() is None
        with suppress(httpx.ConnectError):
            return httpx.get(f"http://{http}{path}readyz").is_success

    try:
        wait_until(answering, "nginx")
        yield f"http://{http}", grpc
    finally:
        process.terminate()
        process.wait()


def test_one_of_two_gateways_stops_under_load(toy_bundle, library, tmp_path):
    with (
        running_gateway(toy_bundle) as first,
        running_gateway(toy_bundle) as second,
        nginx(tmp_path, first, second) as (url, address),
        httpx.Client(timeout=120) as web,
        # gRPC cancels a call that arrives as its server stops, and nginx passes that on.
        Client(address, retries=1) as client,
    ):

        def send(number):
            image = PHOTOS[number % 7]
            if number % 2:
                return client.caption(image)
            return web.post(f"{url}/v1/caption", content=image).raise_for_status().json()

        with Traffic(send, clients=8) as traffic:
            traffic.wait_for_more(60)
            for gateway in (first, second):
                for route in ("Caption", "/v1/caption"):
                    assert gateway.metric("gatecap_requests_total", route=route, code="ok") > 0
            first.process.terminate()
            assert first.process.wait(60) == 0
            traffic.wait_for_more(60)

    assert traffic.errors == []
    expected = library.caption_many(PHOTOS)
    for number, caption in traffic.results:
        assert_same(caption, expected[number % 7])


def test_the_api_docs_work_offline_under_a_path_and_follow_dark_mode(gateway, page, tmp_path):
    with nginx(tmp_path, gateway, gateway, "/tools/gatecap/") as (url, _):
        page.goto(f"{url}/tools/gatecap/docs")
        page.get_by_text("/v1/chat/completions").first.click()
        page.get_by_role("button", name="Try it out").click()
        with page.expect_response(f"{url}/tools/gatecap/v1/chat/completions") as reply:
            page.get_by_role("button", name="Execute").click()
        assert reply.value.json()["caption"]["text"]
        title = page.locator(".title").first
        expect(title).to_have_css("color", "rgb(59, 65, 81)")
        page.emulate_media(color_scheme="dark")
        expect(page.locator("html")).to_have_css("background-color", "rgb(28, 32, 34)")
        expect(title).not_to_have_css("color", "rgb(59, 65, 81)")
