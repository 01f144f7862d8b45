"""`uvr serve` and `uvr delete-user`."""

import os

import click


@click.command()
@click.option("--host", default="127.0.0.1", envvar="UVR_HOST", show_default=True, help="Beyond loopback, set a token.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, envvar="UVR_SERVE_PORT", show_default=True)
@click.option("--countries", envvar="UVR_COUNTRIES", help="Codes with commas between.  [default: all in MLflow]")
@click.option(
    "--poll-seconds",
    type=click.FloatRange(0.05, 86_400),
    default=10.0,
    envvar="UVR_POLL_SECONDS",
    show_default=True,
    help="How often to look for a new champion.",
)
@click.option(
    "--store-deadline-ms",
    type=click.IntRange(1, 60_000),
    default=100,
    envvar="UVR_STORE_DEADLINE_MS",
    show_default=True,
    help="How long a request waits for the online store before it is ranked on context alone.",
)
def serve(host: str, port: int, countries: str | None, poll_seconds: float, store_deadline_ms: int) -> None:
    """Serve every country's champions over HTTP. If UVR_API_TOKEN is set, requests must bear it."""
    from uvr_core.serving.listener import listen

    token = os.environ.get("UVR_API_TOKEN", "").strip() or None
    with listen(host, port, token) as listener:  # before the slow imports, so that a mistake is told at once
        from uvr_core.serving.server import run

        codes = [code.strip() for code in countries.split(",")] if countries else None
        run(listener, token, codes, poll_seconds, store_deadline_ms / 1000)


@click.command()
@click.argument("user_id")
@click.option("--country", required=True, help="The code of the user's country, such as FIN.")
def delete_user(user_id: str, country: str) -> None:
    """Erase a user's past from the online store, and keep it out of every later snapshot."""
    from uvr_core.serving.store import OnlineStore

    OnlineStore.open().delete_user(country, user_id)
    click.echo(f"Erased from the online store of {country}. Your own logs still hold this user's rows.")
