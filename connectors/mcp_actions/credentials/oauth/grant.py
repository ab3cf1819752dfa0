"""One server's grant: obtained, renewed and revoked by the SDK."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from mcp.client.oauth import (
    Challenge,
    OAuthApp,
    OAuthError,
    PendingAuthorization,
    StepContext,
    Tokens,
    UserAuth,
    authorize_in_browser,
)

from mcp_actions.credentials.masking import mask
from mcp_actions.credentials.oauth import failures, settings
from mcp_actions.credentials.oauth.replies import OAuthClient
from mcp_actions.credentials.oauth.sealed_store import SealedStore
from mcp_actions.credentials.oauth.standing import Standing, challenge_of
from mcp_actions.credentials.oauth.steps import Steps
from mcp_actions.errors import InvalidSettings, SignInRequired
from mcp_actions.registry.oauth import OAuth
from mcp_actions.registry.server import Server
from mcp_actions.store.sign_in_record import SignIn

# The SDK ties a sign-in to a browser session. Ours has one owner, and `state` is its proof.
_SESSION = "owner"


class Grant:
    """Its coroutines block on the database, so each must run as an errand."""

    def __init__(self, standing: Standing, filled: Server, store: SealedStore) -> None:
        self.oauth = filled.oauth or OAuth.model_validate({})
        self.will_run_out = False
        """Whether the sign-in just made here has an end and no refresh token."""
        self._standing = standing
        self._name = filled.name
        self._address = filled.url or ""
        self._store = store
        self._steps = Steps()

    async def tokens(
        self, seen: SignIn, refused: Tokens | None, challenge: Challenge | None
    ) -> Tokens:
        """Tokens to send, renewed if they are about to expire or are the `refused` ones."""
        try:
            auth = await self._auth(seen)
            if not (challenge and challenge.insufficient_scope):
                with self._store.renewing():
                    await auth.get_access_token(
                        rejected_token=refused.access_token if refused else None
                    )
            tokens = await auth.get_tokens()
        except OAuthError as error:
            raise failures.not_a_refusal(error, self._name) or self._standing.rejected(
                seen, failures.explain(error)
            ) from None
        if tokens is None:  # a logout came in between
            raise self._standing.missing(seen)
        if challenge and challenge.insufficient_scope and tokens == refused:
            raise self._standing.lacks_scopes(seen, challenge.params)
        if self.oauth.unattended and not seen.issuer:
            self._record_machine(tokens)
        return tokens

    async def sign_in_unattended(self) -> None:
        with self._signing_in(), self._store.renewing():
            auth = await self._auth(self._standing.read())
            self._record_machine(await auth.refresh())

    async def start(self, redirect: str | None) -> PendingAuthorization:
        """Begin a sign-in that `finish` completes, in this process or another."""
        with self._signing_in():
            seen = self._standing.read()
            auth = await self._auth(seen, redirect)
            request = await auth.start_authorization(self._challenge(seen), session_id=_SESSION)
        self._store.await_callback(request.state)
        assert self._steps.pending
        return self._steps.pending

    async def finish(self, redirected_url: str) -> None:
        with self._signing_in():
            auth = await self._auth(self._standing.read())
            if not (await auth.finish_authorization(redirected_url, session_id=_SESSION)).repeated:
                await self._record_person(auth)

    async def sign_in_by_browser(
        self, redirect: str, visit: Callable[[str, str], Awaitable[object]], timeout: float
    ) -> None:
        """Listen at `redirect`. `visit` gets the link, and a local address that leads to it."""

        async def open_url(local: str) -> None:
            assert self._steps.pending
            await visit(self._steps.pending.url, local)

        with self._signing_in():
            seen = self._standing.read()
            auth = await self._auth(seen, redirect)
            await authorize_in_browser(
                auth, self._challenge(seen), open_url=open_url, timeout=timeout
            )
            await self._record_person(auth)

    async def sign_out(self) -> list[bool]:
        """Revoke and forget. Says for each grant that was held whether the provider revoked it."""
        addresses = self._store.addresses()  # first, so that a wrong key changes nothing
        seen = self._standing.read()
        issuer = self.oauth.issuer or seen.issuer
        self._standing.sign_out()
        # Signed in with no tokens to show for it: they are damaged, and may still be good there.
        lost = seen.status == "signed_in" and not (addresses or self.oauth.unattended)
        revoked = [False] if lost else []
        for address in addresses:
            try:
                revoked.append(await self._user_auth(address, issuer, None).delete_tokens())
            except (OAuthError, InvalidSettings):
                revoked.append(False)
        self._store.forget()
        return revoked

    async def _auth(self, seen: SignIn, redirect: str | None = None) -> UserAuth:
        """A given client belongs to the issuer of its first sign-in, unless one is pinned."""
        issuer = self.oauth.issuer or seen.issuer
        if not issuer and (self.oauth.client_id or self.oauth.unattended):
            with self._checking_settings():
                undecided = settings.for_sdk(self.oauth, None, None)
            context = StepContext(
                server_url=self._address,
                settings=undecided,
                challenge=self._challenge(seen),
                http_client_factory=OAuthClient,
            )
            issuer = (await self._steps.discover(context)).authorization_server.issuer
        return self._user_auth(self._address, issuer, redirect)

    def _user_auth(self, address: str, issuer: str | None, redirect: str | None) -> UserAuth:
        with self._checking_settings():
            app = OAuthApp(
                "mcp-actions",
                store=self._store,
                server_settings={address: settings.for_sdk(self.oauth, issuer, redirect)},
                client_metadata_url=self.oauth.client_metadata_url,
                steps=self._steps,
                http_client_factory=OAuthClient,
            )
        return app.auth(address, user_id=self._name, account=self._standing.blank.entry)

    def _challenge(self, seen: SignIn) -> Challenge | None:
        params = challenge_of(seen)
        if self.oauth.scopes:
            params.pop("scope", None)
        return Challenge(server_url=self._address, params=params) if params else None

    async def _record_person(self, auth: UserAuth) -> None:
        from mcp_actions.credentials.oauth.identity import account_of

        tokens, pending = await auth.get_tokens(), self._steps.pending
        if tokens and pending:
            self.will_run_out = tokens.expires_at is not None and not tokens.refresh_token
            account = await account_of(tokens, pending)
            self._standing.sign_in(account, tokens.authorization_server.issuer)

    def _record_machine(self, tokens: Tokens) -> None:
        client = self.oauth.client_id
        account = client if client and mask(client) == client else None
        self._standing.sign_in(account, tokens.authorization_server.issuer)

    @contextmanager
    def _signing_in(self) -> Iterator[None]:
        try:
            yield
        except OAuthError as error:
            raise failures.not_a_refusal(error, self._name) or SignInRequired(
                f"Could not sign in to {self._name}. {failures.explain(error)}", server=self._name
            ) from None

    @contextmanager
    def _checking_settings(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            problem = mask(str(error)).replace("= ", " ")
            raise InvalidSettings(
                f"servers.{self._name}.oauth: {problem}.", server=self._name, field="oauth"
            ) from None
