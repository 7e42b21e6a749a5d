"""Making a signature with the OpenSSF model-signing library."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from model_signing import signing

from skillhost_signing.staging import staged


class Signer:
    """A private key, perhaps with its certificate. Raises `ValueError` if they cannot sign."""

    def __init__(self, key: Path, password: str | None, certificate: Path | None, chain: Sequence[Path]) -> None:
        self._config = signing.Config()  # type: ignore[no-untyped-call]
        try:
            if certificate:
                self._config.use_certificate_signer(
                    private_key=key, signing_certificate=certificate, certificate_chain=chain or [certificate]
                )
            else:
                # The library asks for text, but hands it to a function that takes only bytes.
                secret = password.encode() if password else None
                self._config.use_elliptic_key_signer(private_key=key, password=secret)  # type: ignore[arg-type]
        except AttributeError:
            raise ValueError("it is not an elliptic-curve key on P-256, P-384 or P-521") from None
        except TypeError as error:
            raise ValueError(str(error)) from None

    def signature(self, folder_name: str, contents: Mapping[str, bytes]) -> bytes:
        with staged(contents, folder_name) as stage:
            self._config.sign(stage.folder, stage.signature)
            return stage.signature.read_bytes()
