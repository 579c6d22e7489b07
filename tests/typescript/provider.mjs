// A real OpenID provider on loopback, whose pages take any login. Usage: node provider.mjs PORT
import { generateKeyPairSync } from "node:crypto";
import Provider from "oidc-provider";

const port = Number(process.argv[2]);
const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
const client = {
  application_type: "native",
  redirect_uris: ["http://127.0.0.1/callback"],
  grant_types: ["authorization_code", "refresh_token", "urn:ietf:params:oauth:grant-type:device_code"],
};
const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [
    { ...client, client_id: "cli", token_endpoint_auth_method: "none" },
    { ...client, client_id: "private", client_secret: "the-clients-secret" },
  ],
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  scopes: ["openid", "offline_access", "notes:read"],
  rotateRefreshToken: true,
  features: {
    deviceFlow: { enabled: true },
    revocation: { enabled: true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo: (_, audience) => ({ audience, scope: "mcp", accessTokenFormat: "jwt" }),
    },
  },
});

// The tests read which grants were given.
const grants = [];
provider.on("grant.success", (context) => grants.push(context.oidc.params.grant_type));
provider.use(async (context, next) => {
  if (context.path === "/grants") context.body = grants;
  else await next();
  // Its pages would otherwise fetch a font from the internet.
  if (typeof context.body === "string") context.body = context.body.replace(/@import url\(.*?\);/g, "");
});
provider.listen(port, "127.0.0.1");
