"""A prefix in an S3 bucket, reached with boto3's own settings and credentials."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from oloproof.bundles.format import MANIFEST, PUSHED_NAME, Manifest
from oloproof.bundles.reading import LARGEST_MANIFEST, parse_manifest, read_manifest
from oloproof_runner.errors import ConfigError, HarnessError
from oloproof_runner.settings import Settings

_CHUNK_BYTES = 1 << 20
# Asking again would not help: the address or the credentials are wrong.
_REFUSALS = (301, 400, 401, 403, 404)


@dataclass
class Bucket:
    name: str

    @cached_property
    def client(self) -> Any:
        import boto3
        from botocore.config import Config

        # Some compatible stores reject the default checksums, and the manifest has digests.
        config = Config(
            connect_timeout=10,
            retries={"mode": "standard"},
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        return boto3.Session().client("s3", config=config)


@dataclass(frozen=True)
class Prefix:
    bucket: Bucket
    prefix: str
    """Empty, or ends in a slash."""
    compressed = True

    @property
    def address(self) -> str:
        return f"s3://{self.bucket.name}/{self.prefix}".removesuffix("/")

    def child(self, name: str) -> "Prefix":
        return Prefix(self.bucket, f"{self.prefix}{name}/") if name else self

    def put(self, file: Path) -> None:
        with self._client() as client:
            client.upload_file(str(file), self.bucket.name, self.prefix + file.name)

    def bundles(self) -> list[str]:
        # A pushed bundle's own address needs no right to list the bucket.
        if PUSHED_NAME.fullmatch(self.address.rpartition("/")[2]):
            return [""]
        with self._client() as client:
            pages = client.get_paginator("list_objects_v2").paginate(
                Bucket=self.bucket.name, Prefix=self.prefix
            )
            keys = (item["Key"] for page in pages for item in page.get("Contents", []))
            parts = (key.removeprefix(self.prefix).rpartition("/") for key in keys)
            return [child for child, _, name in parts if name == MANIFEST and "/" not in child]

    def manifest(self, settings: Settings) -> Manifest:
        text = b"".join(self._chunks(MANIFEST, LARGEST_MANIFEST))
        return parse_manifest(text, self.address, settings)

    @contextmanager
    def on_disk(self, settings: Settings) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="oloproof-bundle-") as name:
            folder = Path(name)
            self._download(folder / MANIFEST, LARGEST_MANIFEST)
            for file, entry in read_manifest(folder, self.address, settings).files.items():
                self._download(folder / file, entry.bytes)
            yield folder

    def _download(self, path: Path, expected_bytes: int) -> None:
        with path.open("xb") as file:
            file.writelines(self._chunks(path.name, expected_bytes))

    def _chunks(self, name: str, expected_bytes: int) -> Iterator[bytes]:
        """Stops just past the expected size, which the reader then refuses."""
        with self._client(name) as client:
            body = client.get_object(Bucket=self.bucket.name, Key=self.prefix + name)["Body"]
            with closing(body):
                while expected_bytes >= 0 and (chunk := body.read(_CHUNK_BYTES)):
                    expected_bytes -= len(chunk)
                    yield chunk

    @contextmanager
    def _client(self, name: str = "") -> Iterator[Any]:
        from boto3.exceptions import Boto3Error
        from botocore import exceptions

        where = f"{self.address}/{name}".removesuffix("/")
        try:
            yield self.bucket.client
        except exceptions.ClientError as error:
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
            kind = ConfigError if status in _REFUSALS else HarnessError
            raise kind(f"{where}: {_without_secrets(error)}") from error
        except (exceptions.NoCredentialsError, exceptions.PartialCredentialsError) as error:
            raise ConfigError(
                f"{where}: no AWS credentials were found\n"
                "    Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or assume a role first."
            ) from error
        except (exceptions.ProfileNotFound, ValueError) as error:
            raise ConfigError(f"{where}: {_without_secrets(error)}") from error
        except (exceptions.BotoCoreError, Boto3Error) as error:
            raise HarnessError(f"{where}: {_without_secrets(error)}") from error


def _without_secrets(error: Exception) -> str:
    """boto3 quotes a header that it cannot send, and an endpoint along with its password."""
    advice = ": look for a line break in the AWS credentials"
    said = re.sub(r"(?<=Invalid header value).*", advice, str(error), flags=re.DOTALL)
    return re.sub(r"(?:(?<=://)|(?<=endpoint: ))[^\s:/]*:(?!//)\S*@", "***@", said)
