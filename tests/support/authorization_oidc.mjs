// npm `oidc-provider` on a free loopback port. Arguments: the tools folder, a robot's public JWK.
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

const [tools, robotKey] = process.argv.slice(2);
const installed = createRequire(`${tools}/`).resolve("oidc-provider");
const { default: Provider } = await import(pathToFileURL(installed));

const machine = { grant_types: ["client_credentials"], redirect_uris: [], response_types: [] };
const configuration = {
  clients: [
    { ...machine, client_id: "gate", client_secret: "gate-secret" },
    {
      ...machine,
      client_id: "robot",
      token_endpoint_auth_method: "private_key_jwt",
      jwks: { keys: [JSON.parse(robotKey)] },
    },
  ],
  scopes: ["openid", "offline_access", "read"],
  claims: { email: ["email"] },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, email: `${sub}@example.com` }) }),
  rotateRefreshToken: true,
  features: {
    registration: { enabled: true },
    revocation: { enabled: true },
    introspection: { enabled: true, allowedPolicy: () => true },
    clientCredentials: { enabled: true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo: () => ({ scope: "read", accessTokenFormat: "opaque" }),
    },
  },
};

const server = createServer().listen(0, "127.0.0.1", () => {
  const issuer = `http://127.0.0.1:${server.address().port}`;
  server.on("request", new Provider(issuer, configuration).callback());
  console.log(`issuer ${issuer}`);
});
process.stdin.on("end", () => process.exit()).resume(); // ends with the test process
