"""Keys and tokens."""

import json
import secrets
import time
from pathlib import Path
from typing import Any

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from yandex.cloud.iam.v1.iam_token_service_pb2 import CreateIamTokenResponse

from state import RefusedError

AUDIENCE = "https://iam.api.cloud.yandex.net/iam/v1/tokens"
KEY_ID = "key1"
ACCOUNT = "account1"


class Iam:
    def __init__(self, folder: Path) -> None:
        self.key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
        pem = self.key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        private_key = f"PLEASE DO NOT REMOVE THIS LINE! Yandex.Cloud SA Key ID <{KEY_ID}>\n{pem.decode()}"
        self.key_file = folder / "key.json"
        self.key_file.write_text(json.dumps({"id": KEY_ID, "service_account_id": ACCOUNT, "private_key": private_key}))
        self.issued = folder / "tokens"
        self.expiries: dict[str, float] = {}
        self.oauth_token = f"y0_{secrets.token_hex(16)}"
        self.lasting_token = self.issue(0)

    def issue(self, seconds: float) -> str:
        token = f"t1.{secrets.token_hex(8)}.{secrets.token_hex(43)}"
        self.expiries[token] = time.time() + seconds
        with self.issued.open("a") as file:
            print(token, file=file)
        return token

    def create(self, request: Any, seconds: int) -> Any:
        if request.yandex_passport_oauth_token != self.oauth_token:
            self.verify(request.jwt)
        response = CreateIamTokenResponse(iam_token=self.issue(seconds))
        response.expires_at.FromSeconds(int(time.time()) + seconds)
        return response

    def verify(self, text: str) -> None:
        try:
            claims = jwt.decode(
                text,
                self.key.public_key(),
                algorithms=["PS256"],
                audience=AUDIENCE,
                issuer=ACCOUNT,
                options={"require": ["iat", "exp"]},
            )
        except jwt.PyJWTError as error:
            raise RefusedError("UNAUTHENTICATED", str(error)) from error
        if jwt.get_unverified_header(text).get("kid") != KEY_ID or claims["exp"] - claims["iat"] > 3600:
            raise RefusedError("UNAUTHENTICATED", "the key is unknown, or the JWT lasts too long")

    def authenticate(self, authorization: str) -> None:
        token = authorization.removeprefix("Bearer ")
        if token == authorization or (token != self.lasting_token and self.expiries.get(token, 0) < time.time()):
            # It repeats the token, so that a test can check that the client hides it.
            raise RefusedError("UNAUTHENTICATED", f"The token {token} is invalid or has expired")
